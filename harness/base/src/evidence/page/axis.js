// Where each moment lies on the time axis. A long wait is squeezed, so that it leaves room for the rest.

/** @typedef {{from: number, to: number, left: number, right: number, isSqueezed: boolean}} Stretch */

/** How much of the axis one wait may have. */
const SQUEEZED_SHARE = 0.15;

class Axis {
  /** Their `left` and `right` are shares of the whole axis. @type {Stretch[]} */
  stretches = [];
  /** The part of the whole that is in view. */
  view = { left: 0, right: 1 };

  /**
   * @param {number[]} moments In order.
   * @param {number} ended
   */
  constructor(moments, ended) {
    const all = [0, ...moments, Math.max(ended, moments.at(-1) ?? 0, 1e-6)];
    const gaps = all.slice(1).map((to, index) => ({ from: all[index], to, length: to - all[index] }));
    const waits = gaps.sort((a, b) => b.length - a.length).slice(0, 3);
    let busy = waits.reduce((rest, wait) => rest - wait.length, all[all.length - 1]);
    // Only those that dwarf all the rest.
    while (waits.length > 0 && waits[waits.length - 1].length < Math.max(1, 4 * busy)) busy += waits.pop()?.length ?? 0;
    const scale = (1 - SQUEEZED_SHARE * waits.length) / Math.max(busy, 1e-6);
    let [from, left] = [0, 0];
    /** @type {(to: number, isSqueezed: boolean) => void} */
    const add = (to, isSqueezed) => {
      const right = left + (isSqueezed ? SQUEEZED_SHARE : (to - from) * scale);
      if (to > from) this.stretches.push({ from, to, left, right, isSqueezed });
      [from, left] = [to, right];
    };
    for (const wait of waits.sort((a, b) => a.from - b.from)) {
      add(wait.from, false);
      add(wait.to, true);
    }
    add(all[all.length - 1], false);
  }

  /**
   * @param {number} at
   * @returns {number} 0 at the view's left edge, and 1 at its right.
   */
  place(at) {
    const it = this.stretches.find((it) => at <= it.to) ?? this.stretches[this.stretches.length - 1];
    const share = it.left + ((at - it.from) / (it.to - it.from)) * (it.right - it.left);
    return (share - this.view.left) / (this.view.right - this.view.left);
  }

  /**
   * @param {number} place
   * @returns {number}
   */
  moment(place) {
    const share = this.view.left + place * (this.view.right - this.view.left);
    const it = this.stretches.find((it) => share <= it.right) ?? this.stretches[this.stretches.length - 1];
    return it.from + ((share - it.left) / (it.right - it.left)) * (it.to - it.from);
  }

  /**
   * Shows what lies between two places of the view, or beyond it.
   * @param {number} from
   * @param {number} to
   */
  show(from, to) {
    const now = this.view.right - this.view.left;
    const width = Math.min(1, Math.max(1e-6, (to - from) * now));
    const left = Math.min(1 - width, Math.max(0, this.view.left + from * now));
    this.view = { left, right: left + width };
  }

  /**
   * The round times in view.
   * @param {number} most How many there is room for.
   * @returns {{at: number, label: string}[]}
   */
  ticks(most) {
    return this.stretches.flatMap((it) => {
      const [from, to] = [Math.max(it.from, this.moment(0)), Math.min(it.to, this.moment(1))];
      const room = (this.place(to) - this.place(from)) * most;
      if (to <= from) return [];
      const rough = (to - from) / Math.max(room, 1);
      const unit = 10 ** Math.floor(Math.log10(rough));
      const step = unit * ([1, 2, 5].find((times) => times * unit >= rough) ?? 10);
      const digits = Math.max(0, Math.min(9, -Math.floor(Math.log10(step) + 1e-9)));
      const first = Math.ceil(from / step);
      const count = it.isSqueezed && room < 3 ? 0 : Math.floor(to / step) - first + 1;
      return Array.from({ length: count }, (_, n) => (first + n) * step).map((at) => ({ at, label: `${at.toFixed(digits)} s` }));
    });
  }
}
