import { encodeAll } from "../src/formats/otlp/encode.js";
import { movingBodies } from "../src/formats/moving-bodies.js";

export default movingBodies(encodeAll);
