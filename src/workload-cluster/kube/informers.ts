type Listing = { synced(timeoutMs: number): Promise<unknown>; list(): unknown[] };
type Lists<Informers extends Record<string, Listing>> = {
  [Name in keyof Informers]: ReturnType<Informers[Name]["list"]>;
};

/** What each informer holds, under its name, once all of them have been listed. */
export async function listAll<Informers extends Record<string, Listing>>(
  informers: Informers,
): Promise<Lists<Informers>> {
  await Promise.all(Object.values(informers).map((informer) => informer.synced(15_000)));
  return Object.fromEntries(Object.entries(informers).map(([name, one]) => [name, one.list()])) as Lists<Informers>;
}
