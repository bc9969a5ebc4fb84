// What the browser keeps of an interview that is under way. A finished one leaves nothing behind.
// Storage can be switched off or full; the interview then works, but does not survive a reload.
const PREFIX = "askless ";
const KEPT_MILLISECONDS = 24 * 3600 * 1000;

function tried(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

// A personal link may be opened again in another tab. Without one, the interview belongs to its tab.
export function shelf(name, isShared) {
  const key = `${PREFIX}${location.pathname} ${name}`;
  const storage = () => (isShared ? localStorage : sessionStorage);
  return {
    read: () => tried(() => JSON.parse(storage().getItem(key)).content),
    write: (content) => tried(() => storage().setItem(key, JSON.stringify({ content, saved: Date.now() }))),
    clear: () => tried(() => storage().removeItem(key)),
    onChangeElsewhere: (listener) => addEventListener("storage", (event) => event.key === key && listener()),
  };
}

export function forgetAbandoned() {
  tried(() => {
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
      const saved = JSON.parse(localStorage.getItem(key)).saved;
      if (Date.now() - saved > KEPT_MILLISECONDS) localStorage.removeItem(key);
    }
  });
}
