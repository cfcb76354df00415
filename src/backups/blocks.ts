/** Returns the next `size` bytes, or with fewer at the end. */
export type ReadBlock = (size: number) => Promise<Buffer>;

/** Reads a stream in blocks of the caller's choosing, however its bytes arrive. */
export function blockReader(source: AsyncIterable<Uint8Array>): ReadBlock {
  const chunks = source[Symbol.asyncIterator]();
  let rest: Uint8Array = Buffer.alloc(0);
  return async (size) => {
    const block = Buffer.allocUnsafe(size);
    let filled = 0;
    while (filled < size) {
      if (rest.length === 0) {
        const next = await chunks.next();
        if (next.done) break;
        rest = next.value;
      }
      const taken = rest.subarray(0, size - filled);
      block.set(taken, filled);
      filled += taken.length;
      rest = rest.subarray(taken.length);
    }
    return block.subarray(0, filled);
  };
}
