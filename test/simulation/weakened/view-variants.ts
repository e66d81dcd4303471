import type { Write } from '../../../lib/engine/contracts/write.js';
import { writeMarker } from '../../../lib/engine/reconcile/marker.js';
import { view } from '../../../lib/rules/view/index.js';
import { dueWatermarks } from '../../../lib/rules/view/once.js';
import { digestOf, pinsOf } from '../../../lib/rules/view/ownership.js';
import { planView } from '../../../lib/rules/view/plan.js';
import { askSiblings } from '../../../lib/rules/view/planner.js';
import { replace, swap, type Variant } from './variant.js';

/** Changes the write that moves each watermark. */
const alterWatermarks = (alter: (write: Write) => Write) => (): void =>
  swap(dueWatermarks, (real) => async (...args) => {
    const due = await real(...args);
    return new Map(Array.from(due, ([target, write]) => [target, alter(write)]));
  });

/** Views with `each`, `adopt`, `otherFields` and `once`, and several views into one entity. */
export const VIEW_VARIANTS: Record<string, Variant> = {
  'element-edits-ignored': {
    world: 'elements',
    caughtAs: ['wrong-view'],
    weaken: () =>
      replace(
        view,
        'react',
        (real) =>
          (rule, ...rest) =>
            real({ ...rule, fields: [] }, ...rest),
      ),
  },
  'shared-delete-unpinned': {
    world: 'adoptions',
    caughtAs: ['overwritten-item'],
    weaken: () => swap(pinsOf, () => () => []),
  },
  'lost-marker-unpinned': {
    world: 'adoptions',
    caughtAs: ['overwritten-item'],
    weaken: () => swap(digestOf, () => () => 'any'),
  },
  'shared-rows-go-with-rule': {
    world: 'adoptions',
    caughtAs: ['overwritten-item'],
    weaken: () => swap(writeMarker, (real) => (marker) => real({ ...marker, shared: false })),
  },
  'once-without-record': {
    world: 'notices',
    caughtAs: ['resurrection'],
    weaken: () => swap(planView, (real) => (map, rule, situation) => real(map, rule, { ...situation, starts: true })),
  },
  'watermark-unpinned': {
    world: 'notices',
    caughtAs: ['resurrection'],
    weaken: alterWatermarks((write) => ({ ...write, conditions: [] })),
  },
  'watermark-unmoved': {
    world: 'notices',
    caughtAs: ['resurrection'],
    weaken: alterWatermarks(({ table, key, conditions }) => ({ action: 'check', table, key, conditions })),
  },
  'siblings-unasked': {
    world: 'handles',
    caughtAs: ['overwritten-item', 'restless'],
    weaken: () =>
      swap(askSiblings, (real) => async (...args) => {
        const answer = await real(...args);
        return (item) => answer(item) && { checks: [], irreplaceable: false };
      }),
  },
};
