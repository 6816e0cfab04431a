export * from "../../tools/rig/rabbitmq.js";
