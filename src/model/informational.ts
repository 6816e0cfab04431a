const INFORMATIONAL_CODES = new Set([
  "NO_DATA_DIR",
  "NOT_FINISHED",
  "LINKS_HIDDEN",
  "CERTIFICATES_UNREADABLE",
  "ETCD_MEMBERS_HIDDEN",
]);

/** Whether a healthy broker may have a warning of this code for good. Such a one is shown, but is no problem. */
export function isInformational({ code }: { code: string }): boolean {
  return INFORMATIONAL_CODES.has(code);
}
