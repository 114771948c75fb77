// Shows a script's videos and pictures, with a slider. It stays on the last until the reader picks one.

const [section, slider, label, error] = ["media", "media-index", "media-label", "media-error"].map((id) => document.getElementById(id));
const [video, image] = ["video", "img"].map((tag) => section.querySelector(tag));
const listed = () => JSON.parse(document.querySelector("#media-list script").textContent);

function show() {
  const { url, files } = listed();
  section.hidden = !files.length;
  if (!files.length) return;
  const picked = files.findIndex(({ path }) => path === new URLSearchParams(location.search).get("media"));
  const index = picked < 0 ? files.length - 1 : picked;
  const { path, version, is_video: isVideo } = files[index];
  Object.assign(slider, { max: files.length - 1, value: index, ariaValueText: path, disabled: files.length < 2 });
  const src = `${url}/${path.split("/").map(encodeURIComponent).join("/")}?version=${version}`;
  if (label.getAttribute("href") === src) return;
  Object.assign(label, { href: src, textContent: path });
  [video.hidden, image.hidden, error.hidden] = [!isVideo, isVideo, true];
  // It starts by itself only where the reader was already watching.
  if (isVideo) return void Object.assign(video, { autoplay: !video.paused, src });
  video.pause();
  Object.assign(image, { src, alt: path });
}

slider.addEventListener("input", () => {
  const query = new URLSearchParams(location.search);
  query.set("media", listed().files[slider.value].path);
  history.replaceState(null, "", `?${query}`);
  show();
});
video.addEventListener("error", () => (error.hidden = false));
document.addEventListener("refreshed", show);
show();
