// Bundles ./scorer.js with what it imports, and writes it as a component: node build.js OUT.wasm

import { readFile, writeFile } from "node:fs/promises";
import { argv, cwd, exit, stderr } from "node:process";
import { fileURLToPath } from "node:url";

import { componentize } from "@bytecodealliance/componentize-js";
import { build } from "esbuild";

/** @type {(name: string) => string} */
const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

const entry = `
  import { log } from "billet:plugin/host@1.0.0";
  import { bind } from ${JSON.stringify(beside("guest.js"))};
  import definition from "./scorer.js";
  export const scorer = bind(definition, log);`;

// esbuild prints its own errors, with the line of source.
const bundle = await build({
  stdin: { contents: entry, resolveDir: cwd() },
  alias: { "billet-sdk": beside("index.js") },
  external: ["billet:plugin/*"],
  bundle: true,
  format: "esm",
  write: false,
}).catch(() => exit(1));

try {
  // The form that takes the WIT as text is the one that works on Node.js 20, but it has no types.
  const fromText = /** @type {(source: string, wit: string, options: object) => ReturnType<typeof componentize>} */ (
    /** @type {unknown} */ (componentize)
  );
  const { component } = await fromText(bundle.outputFiles[0].text, await readFile(beside("plugin.wit"), "utf8"), {
    disableFeatures: ["stdio", "random", "clocks", "http", "fetch-event"],
  });
  await writeFile(argv[2], component);
} catch (error) {
  stderr.write(`${error instanceof Error ? error.message : error}\n`);
  exit(1);
}
