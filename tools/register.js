// Runs TypeScript directly. Unlike `--import tsx`, this also takes effect in worker threads.
import { register } from "tsx/esm/api";

register();
