import type { ConfigMap } from "kubernetes-types/core/v1.js";
import { Failure, messageOf } from "../../errors.js";
import type { Client } from "../../kube/client/client.js";
import { Informer } from "../../kube/client/informer.js";
import {
  ConfigMaps,
  type EndpointSlice,
  EndpointSlices,
  type Ingress,
  Ingresses,
  type Named,
  type Secret,
  Secrets,
  type Service,
  Services,
} from "../../kube/objects/kinds.js";
import { changeLogger, only } from "../runtime.js";
import { claimsConfigMap, readClaims } from "./admission/claims.js";
import { type IngressClass, IngressClasses } from "./classes.js";
import { type Endpoint, serviceNameLabel, usableEndpoints } from "./endpoints.js";
import type { World } from "./plan.js";
import type { Target } from "./routes.js";

/** The objects that routes are made from. While the API is away they stay as last seen. */
export class Sources {
  readonly ingresses: Informer<Ingress>;
  readonly classes: Informer<IngressClass>;
  readonly claims: Informer<Named<ConfigMap>>;
  readonly secrets: Informer<Secret>;
  readonly #services: Informer<Service>;
  readonly #slices: Informer<EndpointSlice>;

  constructor(readonly client: Client) {
    const logged = () => {
      const logError = changeLogger();
      return { onError: (error: unknown) => logError(messageOf(error)) };
    };
    this.ingresses = new Informer(client, Ingresses, logged());
    this.classes = new Informer(client, IngressClasses, logged());
    this.claims = new Informer(client, ConfigMaps, { ...logged(), ...only(claimsConfigMap) });
    this.secrets = new Informer(client, Secrets, { ...logged(), fields: "type=kubernetes.io/tls" });
    this.#services = new Informer(client, Services, logged());
    this.#slices = new Informer(client, EndpointSlices, logged());
  }

  start(signal: AbortSignal, changed: () => void): void {
    for (const informer of this.#all) informer.start(signal).onChange(changed);
  }

  get listed(): boolean {
    return this.#all.every(({ listed }) => listed);
  }

  world(): World {
    if (!this.listed) throw new Failure("the cluster's Ingresses have not been listed yet");
    return {
      ingresses: this.ingresses.list(),
      classes: this.classes.list(),
      findSecret: (ref) => this.secrets.get(ref),
      findService: (ref) => this.#services.get(ref),
      recorded: readClaims(this.claims.get(claimsConfigMap)),
      now: Date.now(),
    };
  }

  endpointsFor({ namespace, service }: Target): Endpoint[] {
    if (!service) return [];
    const slices = this.#slices.list({ namespace, labels: { [serviceNameLabel]: service.name } });
    return usableEndpoints(service.port, this.#services.get({ namespace, name: service.name }), slices);
  }

  get #all() {
    return [this.ingresses, this.classes, this.claims, this.secrets, this.#services, this.#slices];
  }
}
