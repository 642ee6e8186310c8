// Sums by key, for the counts of visits and the times of states.

/**
 * The sum for each key, the largest first, with the first item that had that key.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => number} amountOf
 * @returns {(Item & {total: number})[]}
 */
export function totals(items, keyOf, amountOf) {
  const sums = new Map();
  for (const item of items) {
    const sum = sums.get(keyOf(item)) ?? { ...item, total: 0 };
    sum.total += amountOf(item);
    sums.set(keyOf(item), sum);
  }
  return [...sums.values()].sort((one, other) => other.total - one.total);
}
