import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { packageRoot } from "../host/paths.js";
import type { Progress } from "../host/steps.js";
import { type DebianRecipe, debianRoot, newestPackagesDate } from "./debian.js";
import { cachedArchive, containerImage, layerOfFiles, layerOfFolder, type RunSettings } from "./oci.js";

/** Tools of about 5 MB each that neither server runs. */
const unusedPrograms = [
  ...["chk", "dump_log", "ftdump", "pack", "read_log"].map((tool) => `aria_${tool}`),
  ...["binlog", "check", "conv", "import", "plugin", "show", "slap", "tzinfo-to-sql"].map((tool) => `mariadb-${tool}`),
  ...["myisam_ftdump", "myisamchk", "myisamlog", "myisampack", "innochecksum", "perror", "replace"],
  ...["resolve_stack_dump", "mariadb-waitpid", "mariadbd-safe-helper"],
];

/** One file system for both images: they have half of it in common, and it is built and pushed once. */
const recipe: DebianRecipe = {
  name: "wordpress",
  variant: "extract",
  packages: [
    ...["base-files", "netbase", "dash", "coreutils", "sed", "grep", "hostname"],
    ...["wordpress", "wordpress-theme-twentytwentyfive", "apache2", "libapache2-mod-php", "mariadb-server"],
  ],
  without: ["/etc/mysql", "/usr/share/perl", ...unusedPrograms.map((program) => `/usr/bin/${program}`)],
  files: {
    "/etc/passwd": "root:x:0:0::/root:/bin/sh\nwww-data:x:33:33::/:/bin/false\nmysql:x:999:999::/:/bin/false\n",
    "/etc/group": "root:x:0:\nwww-data:x:33:\nmysql:x:999:\n",
  },
};

/** Builds the images of examples/wordpress, and returns the paths of their cached OCI archives. */
export async function buildExampleImages(
  progress: Progress = () => {},
): Promise<{ wordpress: string; mariadb: string }> {
  const root = await debianRoot(recipe, { packagesDate: await newestPackagesDate(), progress });
  const base = await layerOfFolder("wordpress-base", root);

  /** Each path gets the file of the same name in examples/wordpress/image. */
  async function archive(name: string, paths: string[], run: RunSettings): Promise<string> {
    const read = (path: string) => readFile(join(packageRoot, "examples/wordpress/image", basename(path)), "utf8");
    const files = Object.fromEntries(await Promise.all(paths.map(async (path) => [path, await read(path)])));
    const layers = [base, await layerOfFiles(name, files)];
    return cachedArchive(name, [containerImage(`sendan.test/examples/${name}:latest`, layers, run)]);
  }

  const wordpressFiles = [
    "/etc/apache2/apache2.conf",
    "/etc/php/8.4/apache2/php.ini",
    "/etc/wordpress/config-default.php",
    "/etc/wordpress/ready.php",
    "/var/lib/wordpress/wp-content/mu-plugins/offline.php",
  ];
  return {
    // On SIGWINCH, Apache finishes the requests that it has.
    wordpress: await archive("wordpress", wordpressFiles, { Cmd: ["apache2", "-DFOREGROUND"], StopSignal: "SIGWINCH" }),
    mariadb: await archive("mariadb", ["/etc/mysql/my.cnf", "/usr/local/lib/start-mariadb.sh"], {
      Cmd: ["sh", "/usr/local/lib/start-mariadb.sh"],
    }),
  };
}
