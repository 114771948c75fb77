// Plays a run's videos, with a slider over their steps. It shows the newest until the reader picks one, or records another.

const [player, slider] = ["player", "video-step"].map((id) => document.getElementById(id));
const video = player.querySelector("video");
const videos = () => JSON.parse(document.querySelector("#videos script").textContent);

const newestOf = (some) => some.reduce((newest, one) => (one.created > newest.created ? one : newest), some[0]);
const lastAskedFor = () => newestOf(videos().filter(({ periodic }) => !periodic))?.id;
let askedFor = lastAskedFor();

function pick(id) {
  const query = new URLSearchParams(location.search);
  query.set("video", id);
  history.replaceState(null, "", `?${query}`);
}

function show() {
  const all = videos();
  player.hidden = !all.length;
  if (!all.length) return;
  if (askedFor !== lastAskedFor() && (askedFor = lastAskedFor())) pick(askedFor);
  const picked = all.findIndex(({ id }) => id === new URLSearchParams(location.search).get("video"));
  const index = picked < 0 ? all.indexOf(newestOf(all)) : picked;
  const { url, remove, label } = all[index];
  Object.assign(slider, { max: all.length - 1, value: index, ariaValueText: label, disabled: all.length < 2 });
  if (video.getAttribute("src") === url) return;
  // It starts by itself only where the reader was already watching.
  Object.assign(video, { autoplay: !video.paused, src: url });
  document.getElementById("video-label").textContent = label;
  document.getElementById("video-file").href = url;
  document.getElementById("video-remove").formAction = remove;
}

slider.addEventListener("input", () => {
  pick(videos()[slider.value].id);
  show();
});
document.addEventListener("refreshed", show);
show();
