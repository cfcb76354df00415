// The recovery key is an age identity, in a file as age-keygen writes it. The manager is given only its public half.
import { createReadStream, existsSync } from "node:fs";
import { generateX25519Identity, identityToRecipient } from "age-encryption";
import { recipientsIn, recipientsRef } from "../../domain/recovery.js";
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

/** Makes the file if there is none. A key is never overwritten. */
export async function readOrMakeRecoveryKey(file: string): Promise<RecoveryKey> {
  if (!existsSync(file)) {
    const identity = await generateX25519Identity();
    const lines = [
      "# The recovery key of a Sendan manager. With the store of backups, it opens every cluster.",
      `# created: ${new Date().toISOString()}`,
      `# public key: ${await identityToRecipient(identity)}`,
      identity,
    ];
    await writeAtomically(file, `${lines.join("\n")}\n`, { mode: 0o600 }).catch((error) => {
      throw new InputError(`cannot write a recovery key to ${file}: ${messageOf(error)}.`);
    });
  }
  return readRecoveryKey(file);
}

export async function fetchRecipients(client: Client): Promise<string[]> {
  return recipientsIn(await client.get(Secrets, recipientsRef));
}

export async function setRecipients(client: Client, recipients: string[]): Promise<void> {
  await client.apply(Secrets, secretWith(recipientsRef, { recipients: `${[...new Set(recipients)].join("\n")}\n` }));
}

/** Gives a manager that has no recovery key the one in the file. Returns whether it did. */
export async function ensureRecoveryKey(client: Client, file: string): Promise<boolean> {
  if ((await fetchRecipients(client)).length > 0) return false;
  await setRecipients(client, (await readOrMakeRecoveryKey(file)).recipients);
  return true;
}
