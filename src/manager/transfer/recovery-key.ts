// The recovery key is an age identity, in a file as age-keygen writes it. The manager keeps only its public half.
import { createReadStream, existsSync } from "node:fs";
import { identityToRecipient } from "age-encryption";
import { generateRecoveryKey } from "../../backups/recovery-key.js";
import { recipientsIn, recipientsRef, uncollectedKeyIn } from "../../domain/recovery.js";
import { InputError, messageOf } from "../../errors.js";
import { readAtMost, writeAtomically } from "../../host/files.js";
import type { Client } from "../../kube/client/client.js";
import { Secrets, secretWith } from "../../kube/objects/kinds.js";

export interface RecoveryKey {
  identities: string[];
  recipients: string[];
}

/** No message quotes the file. */
export async function readRecoveryKey(file: string): Promise<RecoveryKey> {
  const refusal = (cause: string): InputError => new InputError(`cannot read a recovery key from ${file}: ${cause}.`);
  const bytes = await readAtMost(createReadStream(file), 2 ** 20).catch((error) => {
    throw refusal(messageOf(error));
  });
  const lines = (bytes?.toString() ?? "").split(/[\r\n]/).map((line) => line.trim().toUpperCase());
  const identities = lines.filter((line) => line.startsWith("AGE-SECRET-KEY-"));
  if (identities.length === 0) throw refusal("it has no line that starts with AGE-SECRET-KEY-");
  const recipients = await Promise.all(identities.map(identityToRecipient)).catch(() => {
    throw refusal("the key is cut short or mistyped");
  });
  return { identities, recipients };
}

/** A key is never overwritten. */
async function writeUnlessThere(file: string, text: string): Promise<RecoveryKey> {
  if (!existsSync(file)) {
    await writeAtomically(file, text, { mode: 0o600 }).catch((error) => {
      throw new InputError(`cannot write a recovery key to ${file}: ${messageOf(error)}.`);
    });
  }
  return readRecoveryKey(file);
}

export async function readOrMakeRecoveryKey(file: string): Promise<RecoveryKey> {
  return writeUnlessThere(file, (await generateRecoveryKey()).text);
}

export async function fetchRecipients(client: Client): Promise<string[]> {
  return recipientsIn(await client.get(Secrets, recipientsRef));
}

export async function setRecipients(client: Client, recipients: string[]): Promise<void> {
  await client.apply(Secrets, secretWith(recipientsRef, { recipients: `${[...new Set(recipients)].join("\n")}\n` }));
}

async function dropUncollectedKey(client: Client): Promise<void> {
  await client.patch(Secrets, recipientsRef, { data: { key: null } });
}

/** Makes the key in the file, which is made if it is missing, the only one that opens the manager's next backups. */
export async function replaceRecoveryKey(client: Client, file: string): Promise<void> {
  await setRecipients(client, (await readOrMakeRecoveryKey(file)).recipients);
  await dropUncollectedKey(client);
}

/**
 * Gives a manager that has no recovery key the one in the file. If it has made its own, that moves to the file, unless
 * the file has another. Returns whether either happened.
 */
export async function ensureRecoveryKey(client: Client, file: string): Promise<boolean> {
  const secret = await client.get(Secrets, recipientsRef);
  if (recipientsIn(secret).length === 0) return replaceRecoveryKey(client, file).then(() => true);
  const uncollected = uncollectedKeyIn(secret);
  if (!uncollected) return false;
  const { identities } = await writeUnlessThere(file, uncollected);
  const isInFile = identities.some((identity) => uncollected.includes(identity));
  if (isInFile) await dropUncollectedKey(client);
  return isInFile;
}
