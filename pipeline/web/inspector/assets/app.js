// The address names the tenant, the session and the version, so that a view can be shared.
import { ask, cancel } from "./api.js";
import { showChart } from "./chart.js";
import { showContext } from "./context.js";
import { byId, counted, html, linkTo, onTyping, sessionNamed, timeOf } from "./dom.js";
import { showTurns } from "./turns.js";

const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const linkToListed = (each) => linkTo(sessionNamed(each.session_id, each.tenant_id));
let charted = {};
let opening = 0;

addEventListener("unhandledrejection", (event) => {
  if (event.reason.name === "AbortError") return event.preventDefault();
  const unreachable = event.reason instanceof TypeError && /fetch|load/i.test(event.reason.message);
  byId("problem").textContent = unreachable ? "The pipeline is out of reach." : event.reason.message;
  byId("problem").hidden = false;
});
addEventListener("hashchange", () => open());
onTyping(byId("session-search"), listSessions);
byId("refresh").onclick = refresh;
byId("leave-preview").onclick = () => open();
byId("preview").onsubmit = (event) => {
  event.preventDefault();
  open(byId("question").value);
};
refresh();

async function refresh() {
  charted = {};
  const [newest] = await listSessions();
  if (!place().session && newest) history.replaceState(null, "", linkToListed(newest));
  byId("welcome").hidden = Boolean(place().session);
  await open();
}

async function listSessions() {
  const search = byId("session-search").value.trim();
  const sessions = await ask("sessions", "sessions", { search });
  byId("sessions").replaceChildren(...sessions.map((each) => {
    const facts = [each.tenant_id, counted(each.history_turns, "turn"), each.user_id, timeOf(each.version)];
    return html("li", {}, html("a", { href: linkToListed(each), title: each.session_id },
      html("span", {}, each.session_id),
      html("small", { className: "quiet" }, facts.filter(Boolean).join(" · "))));
  }));
  markCurrent();
  return sessions;
}

function markCurrent() {
  const current = linkTo(sessionNamed(place().session, place().tenant_id));
  for (const link of byId("sessions").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === current ? "page" : null;
  }
}

/** Shows the context that the address names, or the one that `question` would get. */
async function open(question) {
  const { session: id, tenant_id, version = 0 } = place();
  if (!id) return;
  const session = sessionNamed(id, tenant_id);
  const title = tenant_id ? `${tenant_id} / ${id}` : id;
  markCurrent();
  cancel("chart");
  byId("problem").hidden = byId("welcome").hidden = true;
  byId("session").ariaBusy = ++opening > 0;
  try {
    const context = await (question
      ? ask("context", "preview", session, question)
      : ask("context", "context", { ...session, version }));
    if (charted.link !== linkTo(session)) charted = { link: linkTo(session), points: await ask("chart", "chart", session) };
    document.title = `${title} · Turnstream`;
    byId("title").textContent = title;
    byId("facts").textContent = `${counted(context.first + context.fates.length, "turn")} · ${context.strategy} strategy`;
    byId("session").hidden = false;
    showChart(session, charted.points, context);
    await Promise.all([showContext(session, context), showTurns(session, context)]);
  } catch (error) {
    // What is on the page belongs to another address.
    if (!question && error.name !== "AbortError") byId("session").hidden = true;
    throw error;
  } finally {
    byId("session").ariaBusy = --opening > 0;
  }
}
