// What outlasts a reload of the page, until its tab is closed. With storage forbidden, nothing does.

/** @param {string} key */
export function recall(key) {
  try {
    return sessionStorage.getItem(`stitchd-${key}`) || "";
  } catch {
    return "";
  }
}

/** @param {string} key @param {string} text */
export function remember(key, text) {
  try {
    sessionStorage.setItem(`stitchd-${key}`, text);
  } catch {
    // The caller has its own copy.
  }
}
