import { keepDrawn } from "./figure_set.js";
import { scoreFigures } from "./score_figures.js";

keepDrawn("#scores script", scoreFigures);
