// @ts-nocheck
async function signIn(key) {
  const request = { method: "POST", headers: { Authorization: `Bearer ${encodeKey(key)}` } };
  const status = await fetch("session", request).then((reply) => reply.status, () => 0);
  if (status === 204) return location.reload();
  document.querySelector("[role=alert]").textContent =
    status === 401 ? "That key is not right." : "The service does not answer.";
}

// A header cannot hold other characters, and no key does.
const encodeKey = (key) => key.trim().replace(/[^ -~]/g, "?");

function followLink() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", location.pathname);
  signIn(key);
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  signIn(event.target.key.value);
};
addEventListener("hashchange", followLink);
followLink();
