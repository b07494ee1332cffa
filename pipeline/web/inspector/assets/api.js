import { byId } from "./dom.js";

const underway = new Map();
let login = null;

/** A new call in the same `slot` aborts the one before, so a late answer never replaces a newer. */
export async function ask(slot, route, parameters, body) {
  cancel(slot);
  const controller = new AbortController();
  underway.set(slot, controller);
  const url = `inspector/${route}?${new URLSearchParams(parameters)}`;
  const options = { method: body === undefined ? "GET" : "POST", body, signal: controller.signal };
  for (;;) {
    const response = await fetch(url, { ...options, headers: credentials() });
    if (response.ok) return response.json();
    if (response.status !== 401) {
      const isOurs = response.headers.get("Content-Type")?.startsWith("application/json");
      throw new Error(isOurs ? (await response.json()).error : response.statusText);
    }
    await (login ??= askForToken().finally(() => (login = null)));
  }
}

export function cancel(...slots) {
  for (const slot of slots) underway.get(slot)?.abort();
}

function credentials() {
  const token = sessionStorage.getItem("token");
  if (!token) return {};
  // A header holds bytes, and the server compares UTF-8.
  return { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
}

async function askForToken() {
  const dialog = byId("login");
  byId("wrong-token").hidden = !sessionStorage.getItem("token");
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
}
