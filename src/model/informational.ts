const INFORMATIONAL_CODES = new Set([
  "NO_DATA_DIR",
  "NOT_FINISHED",
  "LINKS_HIDDEN",
  "NOT_MONITORING_USER",
  "CERTIFICATES_UNREADABLE",
  "ETCD_MEMBERS_HIDDEN",
]);

/**
 * Whether a healthy broker may have a warning with this code permanently. Such a warning is shown as a notice, and does
 * not count as a problem.
 */
export function isInformational({ code }: { code: string }): boolean {
  return INFORMATIONAL_CODES.has(code);
}
