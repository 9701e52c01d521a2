// The Chromium that is on the PATH, kept off the network.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export function launch() {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  if (!executablePath) throw new Error("chromium is not on the PATH");
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}
