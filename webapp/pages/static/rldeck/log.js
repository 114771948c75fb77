// Appends the trainer's output as it comes, and follows the end unless the reader has scrolled up.

const log = document.getElementById("log");
let cursor = null;

async function fetchMore() {
  try {
    const reply = await fetch(log.dataset.url + (cursor === null ? "" : `?after=${cursor}`));
    if (!reply.ok) return;
    const more = await reply.json();
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
    cursor = more.cursor;
    if (more.text) log.append(more.text);
    if (atEnd) log.scrollTop = log.scrollHeight;
  } catch {
    // The page already says that the server is not answering.
  } finally {
    document.addEventListener("refreshed", fetchMore, { once: true });
  }
}

fetchMore();
