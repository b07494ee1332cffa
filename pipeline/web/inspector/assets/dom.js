// Conversations reach the page only through these, as text nodes, and so never as markup.

export const byId = (id) => document.getElementById(id);
export const number = (value) => Math.round(value).toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** A session is `{ session }`, with its `tenant_id` if it has one, as a query names it. */
export const sessionNamed = (session, tenant_id) => (tenant_id ? { tenant_id, session } : { session });

export function linkTo(session, version) {
  return `#${new URLSearchParams(version ? { ...session, version } : session)}`;
}

/** A version is the clock in microseconds. */
export function timeOf(version) {
  const time = new Date(version / 1000);
  const today = time.toDateString() === new Date().toDateString();
  return time.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "short" });
}

export function onTyping(input, action) {
  let timer;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, 200);
  });
}
