// The letters are those of fates.py.
export const FATES = {
  w: { name: "window", label: "In the window", meaning: "The model saw this turn in its place." },
  r: { name: "recalled", label: "Recalled", meaning: "Recall brought it back for this question." },
  p: { name: "pinned", label: "Value pinned", meaning: "The model saw its values, not its words." },
  s: {
    name: "summarised",
    label: "Summary only",
    meaning: "The model saw only what the summary kept of it, which may be nothing.",
  },
  a: { name: "absent", label: "Absent", meaning: "The model saw nothing of it." },
  l: { name: "later", label: "Came later", meaning: "It arrived after this context." },
};

export const fateAt = (context, position) => FATES[context.fates[position - context.first]];

export function positionsOf(context, letters) {
  const positions = [];
  for (let index = 0; index < context.fates.length; index++) {
    if (letters.includes(context.fates[index])) positions.push(context.first + index);
  }
  return positions;
}
