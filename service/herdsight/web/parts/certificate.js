// Asks whether to trust a camera's changed certificate.

import { patch } from "../api.js";
import { h } from "../dom.js";
import { button } from "./controls.js";

/**
 * @param {{ id?: number, new_certificate?: ?string }} stream
 * @param {() => unknown} onTrusted
 */
export function renderCertificateNotice({ id, new_certificate: certificate }, onTrusted) {
  if (!certificate) return null;
  async function trustCertificate() {
    await patch(`streams/${id}`, { certificate });
    await onTrusted();
  }
  return h(
    ".notice.bad.stack",
    "This camera's certificate has changed, so its password is withheld. That is normal after a reset or a replacement. Otherwise, another device may be answering in its place.",
    h("small", `SHA-256: ${certificate.replace(/.{8}/g, "$& ")}`),
    h(".row.writes", button("Trust the new certificate", trustCertificate)),
  );
}
