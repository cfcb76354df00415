import type { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import type { Happening } from "../../kube/client/store.js";
import { ignore } from "../../kube/client/transport.js";
import { type Service, Services } from "../../kube/objects/kinds.js";
import { concernsManager, type ServiceApi } from "../services.js";
import { recordEvent } from "./events.js";

/** The manager watches Services from outside, so that no cloud credential is ever inside a user cluster. */
export class KubeServices implements ServiceApi {
  /** `Reachability` starts it, so that the API counts as away until the Services have been listed. */
  readonly informer: Informer<Service>;

  constructor(
    readonly client: Client,
    changed: () => void,
  ) {
    this.informer = new Informer(client, Services).onChange((service, { before }) => {
      if (concernsManager(service) || (before && concernsManager(before))) changed();
    });
  }

  list(): Service[] {
    return this.informer.list().filter(concernsManager);
  }

  async report(service: Service, event?: Happening): Promise<void> {
    // A Service that has changed or gone meanwhile gets another pass anyway.
    const written = await this.client.replace(Services, service, { subresource: "status" }).catch(ignore(404, 409));
    if (!written) return;
    this.informer.written(written);
    if (event) await recordEvent(this.client, written, event);
  }
}
