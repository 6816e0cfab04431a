import { sameBytes, viewOf } from "../../../bytes/words.js";
import type { GatewayError } from "../../../model/errors.js";
import { MAX_DEPTH, notOtlp, tooDeep } from "./validate.js";

/** JSON's punctuation. In ASCII, each closing bracket is its opening bracket plus two. */
export const SIGN = { object: 0x7b, list: 0x5b, colon: 0x3a, comma: 0x2c, quote: 0x22, backslash: 0x5c, n: 0x6e };
const BARE_VALUE = /^(?:true|false|null|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)$/;
const IN_BARE_VALUE = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\w.+-]/.test(String.fromCharCode(byte))));

export interface Literal {
  readonly view: DataView;
  readonly size: number;
}

/** Steps through JSON text. After `string` or `scalar`, what was read is `bytes` from `from` to `to`, without quotes. */
export class JsonScanner {
  protected readonly view: DataView;
  protected at = 0;
  protected from = 0;
  protected to = 0;
  protected escaped = false;

  constructor(protected readonly bytes: Buffer) {
    this.view = viewOf(bytes);
  }

  expectEnd(): void {
    if (this.#peek() >= 0) throw this.fault("the JSON goes on after its end");
  }

  protected fault(what: string): GatewayError {
    return notOtlp(what, this.at);
  }

  protected expect(sign: number): void {
    if (!this.#take(sign)) throw this.fault(`the JSON lacks a ${String.fromCharCode(sign)}`);
  }

  /** Enters an object or a list, and returns whether it has an item. */
  protected open(sign: number): boolean {
    this.expect(sign);
    return !this.#take(sign + 2);
  }

  /**
   * Returns whether another item follows in the current object or list. If none does, the closing bracket is consumed.
   */
  protected more(sign: number): boolean {
    if (this.#take(SIGN.comma)) return true;
    this.expect(sign + 2);
    return false;
  }

  protected takeNull(): boolean {
    if (this.#peek() !== SIGN.n) return false;
    this.skip(0);
    return true;
  }

  protected string(): void {
    const { bytes } = this;
    this.expect(SIGN.quote);
    let at = (this.from = this.at);
    this.escaped = false;
    for (; at < bytes.length && bytes[at] !== SIGN.quote; at++) {
      if (bytes[at] !== SIGN.backslash) continue;
      this.escaped = true;
      at++;
    }
    if (at >= bytes.length) throw this.fault("a string does not end");
    this.at = (this.to = at) + 1;
  }

  /** Reads a string, a number, `true`, `false` or `null`. */
  protected scalar(): void {
    if (this.#peek() === SIGN.quote) return this.string();
    const { bytes } = this;
    let at = (this.from = this.at);
    while (at < bytes.length && IN_BARE_VALUE[bytes[at]!]) at++;
    this.at = this.to = at;
    this.escaped = false;
  }

  /**
   * If the given text is at the offset `at`, returns the offset after it. Returns -1 if the text is not there, or if
   * `at` is -1, so that calls can be chained.
   */
  protected after({ view, size }: Literal, at: number): number {
    return at >= 0 && at + size <= this.bytes.length && sameBytes(view, 0, this.view, at, size) ? at + size : -1;
  }

  /** The position of the closing quote of a string that has no escapes, or -1. */
  protected plainEnd(from: number): number {
    const { bytes } = this;
    for (let at = from; at >= 0 && at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === SIGN.quote) return at;
      if (byte === SIGN.backslash) break;
    }
    return -1;
  }

  protected text(): string {
    if (!this.escaped) return this.bytes.toString("utf8", this.from, this.to);
    try {
      return JSON.parse(this.bytes.toString("utf8", this.from - 1, this.to + 1)) as string;
    } catch {
      throw this.fault("a string has a wrong escape");
    }
  }

  /** Skips one value of any type. */
  protected skip(depth: number): void {
    if (depth > MAX_DEPTH) throw tooDeep(this.at);
    const sign = this.#peek();
    if (sign !== SIGN.object && sign !== SIGN.list) {
      this.scalar();
      if (sign !== SIGN.quote && !BARE_VALUE.test(this.text())) throw this.fault("the JSON lacks a value");
      return;
    }
    for (let more = this.open(sign); more; more = this.more(sign)) {
      if (sign === SIGN.object) {
        this.string();
        this.expect(SIGN.colon);
      }
      this.skip(depth + 1);
    }
  }

  #take(sign: number): boolean {
    if (this.#peek() !== sign) return false;
    this.at++;
    return true;
  }

  /** The next byte that is not white space, or -1 at the end. */
  #peek(): number {
    const { bytes } = this;
    for (; this.at < bytes.length; this.at++) {
      const byte = bytes[this.at]!;
      if (byte > 0x20 || !(byte === 0x20 || byte === 0x0a || byte === 0x0d || byte === 0x09)) return byte;
    }
    return -1;
  }
}
