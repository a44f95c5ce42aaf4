// The slider and the Play button, which step through the sweeps or the stages.
import { getElement } from "./dom.js";

const MAX_FRAME_INTERVAL_MS = 350;
const MIN_FRAME_INTERVAL_MS = 40;
const TARGET_DURATION_MS = 7000;

const slider = getElement("frame");
let frameLabels = [];
let onFrame = () => {};
let timer = null;

/** `runs` holds each result's frame labels. The longest sets the slider's range. */
export function loadFrames(runs, initialFrame, listener) {
  pausePlayback();
  frameLabels = runs.reduce((longest, run) => (run.length > longest.length ? run : longest));
  onFrame = listener;
  slider.max = frameLabels.length - 1;
  slider.value = initialFrame === 0 ? 0 : slider.max;
  getElement("player").hidden = frameLabels.length < 2;
}

export const getPosition = () => slider.valueAsNumber;

export function showFrame() {
  getElement("frame-name").value = frameLabels[slider.valueAsNumber];
  slider.setAttribute("aria-valuetext", frameLabels[slider.valueAsNumber]);
  onFrame(slider.valueAsNumber);
}

function startPlayback() {
  if (slider.value === slider.max) slider.value = 0;
  showFrame();
  getElement("play").textContent = "Pause";
  timer = setInterval(() => {
    slider.stepUp();
    showFrame();
    if (slider.value === slider.max) pausePlayback();
  }, Math.max(MIN_FRAME_INTERVAL_MS, Math.min(MAX_FRAME_INTERVAL_MS, TARGET_DURATION_MS / frameLabels.length)));
}

function pausePlayback() {
  clearInterval(timer);
  timer = null;
  getElement("play").textContent = "Play";
}

getElement("play").addEventListener("click", () => (timer ? pausePlayback() : startPlayback()));
slider.addEventListener("input", () => {
  pausePlayback();
  showFrame();
});
