import { encodeAll } from "../src/formats/remote-write/encode.js";
import { movingBodies } from "../src/formats/moving-bodies.js";

export default movingBodies(encodeAll);
