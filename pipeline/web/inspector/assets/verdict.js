// One sentence on whether the model was shown some text, and if not, why.
import { number } from "./dom.js";
import { FATES, fateAt } from "./fates.js";

/** `said` are the positions of the turns that have the text. `removed` are those that lost it. */
export function verdictOn(search, context, { said, removed }) {
  const has = (text) => text.toLowerCase().includes(search.toLowerCase());
  const first = (...fates) => said.find((position) => fates.includes(fateAt(context, position)));
  const turn = (position) => `Turn ${number(position + 1)}`;
  const cases = [
    [first(FATES.w), FATES.w, "Sent.", "is in the window."],
    [first(FATES.r), FATES.r, "Sent.", "had left the window, and recall brought it back."],
    [context.pinned.some(has), FATES.p, "Sent.", "It is among the pinned values."],
    [has(context.summary), FATES.s, "Sent.", "The summary kept it."],
    [first(FATES.p, FATES.s, FATES.a), FATES.a, "Not sent.", whyLost(context)],
    [removed.find((at) => at < context.history_turns), FATES.a, "Not sent.",
      "lost it to speech cleaning or a revision."],
    [first(FATES.l), FATES.l, "Not said yet.", "came after this context."],
    [true, FATES.l, "Not found.", "No turn so far has this text."],
  ];
  const [proof, fate, answer, reason] = cases.find(([each]) => each === 0 || each);
  return { fate, answer, reason: proof === true ? reason : `${turn(proof)} ${reason}` };
}

function whyLost({ strategy, question, summary }) {
  const recall = question ? "recall passed it over" : "no question called for recall";
  return [
    "had left the window",
    strategy === "hybrid" ? recall : `the ${strategy} strategy recalls nothing`,
    summary ? "and the summary lacks these words." : "and there was no summary.",
  ].join(", ");
}
