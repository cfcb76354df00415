// The embedded manager's archiver: `node archiver.js --settings FILE [--images ADDRESS:PORT]`.
// It has the controllers' settings and rights.
import { daemonLog } from "../host/logger.js";
import { imageService } from "./embedded/images.js";
import { serveArchiver } from "./runtime/archiver.js";
import { readSettings } from "./settings.js";

const { client, shard, images } = readSettings();
await serveArchiver({ client, log: daemonLog(), shard, images: images ? imageService(images) : undefined });
