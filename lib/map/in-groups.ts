/** In their order, in groups of at most `mostBytes`. One that is larger has a group to itself. */
export function inGroups<T>(all: readonly T[], bytesOf: (one: T) => number, mostBytes: number): T[][] {
  const groups: T[][] = [];
  let room = -1;
  for (const one of all) {
    const bytes = bytesOf(one);
    if (bytes > room) {
      groups.push([]);
      room = mostBytes;
    }
    groups.at(-1)?.push(one);
    room -= bytes;
  }
  return groups;
}
