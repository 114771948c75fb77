import { keepDrawn } from "./figure_set.js";
import { scoreFigures } from "./score_figures.js";

// The statistics page has the rest.
const SHOWN = ["iqm", "median", "optimality_gap"];

keepDrawn("#scores script", (result) => scoreFigures(result).filter(({ name }) => SHOWN.includes(name)));
