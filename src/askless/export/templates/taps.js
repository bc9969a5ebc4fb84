// The second tap of a double tap would land on whatever is shown next. So after a button has been pressed,
// and again after the screen has changed in reply, the page takes no taps for a moment.
const DEAF_MILLISECONDS = 450;
let hearing;
let wasTapped = false;

function ignoreTaps() {
  document.body.style.pointerEvents = "none";
  clearTimeout(hearing);
  hearing = setTimeout(() => (document.body.style.pointerEvents = ""), DEAF_MILLISECONDS);
}

addEventListener(
  "click",
  (event) => {
    wasTapped = event.detail > 0 && Boolean(event.target.closest("button"));
    if (wasTapped) ignoreTaps();
  },
  true,
);

// A key that is held down must not answer one question after another.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault(), true);

addEventListener("screenchange", () => {
  if (wasTapped) ignoreTaps();
  wasTapped = false;
});
