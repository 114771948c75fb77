// Plays a run's videos, with a slider over their steps. It stays on the newest until the reader picks one.

const [player, slider] = ["player", "video-step"].map((id) => document.getElementById(id));
const video = player.querySelector("video");
const videos = () => JSON.parse(document.querySelector("#videos script").textContent);

function show() {
  const all = videos();
  player.hidden = !all.length;
  if (!all.length) return;
  const picked = all.findIndex(({ id }) => id === new URLSearchParams(location.search).get("video"));
  const index = picked < 0 ? all.length - 1 : picked;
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
  const query = new URLSearchParams(location.search);
  query.set("video", videos()[slider.value].id);
  history.replaceState(null, "", `?${query}`);
  show();
});
document.addEventListener("refreshed", show);
show();
