import { stringify } from "yaml";
import { systemNamespace } from "../../../api/names.js";
import { secretWith } from "../../../kube/objects/kinds.js";
import { storageEndpointIn } from "../../../manager/deployed/storage-host.js";

export function printSecret(folder: string, { name }: { name: string }): void {
  const secret = secretWith({ name, namespace: systemNamespace }, storageEndpointIn(folder));
  process.stdout.write(stringify(secret, { lineWidth: 0 }));
}
