import { generateX25519Identity, identityToRecipient } from "age-encryption";

/** A new age identity, as the text of the file that age-keygen would write, and its public half. */
export async function generateRecoveryKey(): Promise<{ text: string; recipient: string }> {
  const identity = await generateX25519Identity();
  const recipient = await identityToRecipient(identity);
  const lines = [
    "# The recovery key of a Sendan manager. With the store of backups, it opens every cluster.",
    `# created: ${new Date().toISOString()}`,
    `# public key: ${recipient}`,
    identity,
  ];
  return { text: `${lines.join("\n")}\n`, recipient };
}
