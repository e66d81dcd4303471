/** The dependency graph: what each rule writes, and what decides it. */

import type { AttributeValue } from './attribute-value.js';
import type { Entity } from './fanout-map.js';
import { formatPath, type Path, type Step } from './path.js';
import type { Rule } from './rule.js';

/** The step into any element of an `each`. No real path has a negative position. */
export const ANY_ELEMENT = -1;
/** The last step of a node that stands for whether an item, or an element, is there at all. */
const EXISTENCE = -2;

/** An attribute of an entity, or its existence. */
export interface GraphNode {
  readonly entity: Entity;
  readonly path: Path;
}

export interface Output extends GraphNode {
  readonly inputs: readonly GraphNode[];
  /** It only ever deletes. */
  readonly cascade?: boolean;
  /** It only ever removes the attribute, so it cannot fight another rule that does the same. */
  readonly removes?: boolean;
  /** It only ever creates items, which are then the application's. */
  readonly creates?: boolean;
  /** Values of the types that the map alone shows it can be given. */
  readonly samples?: readonly AttributeValue[];
}

/** An output among those of all the rules. */
export type RuleOutput = Output & { readonly rule: Rule };

export const outputsOf = (rule: Rule): RuleOutput[] => rule.outputs.map((output) => ({ ...output, rule }));

/** Whether the items of the entity are the rule's to create and delete. */
export const owns = ({ outputs }: Rule, entity: Entity): boolean =>
  outputs.some((output) => output.entity === entity && isExistence(output) && !output.cascade && !output.creates);

/** Whether the node stands for a whole item's being there. */
export const isExistence = ({ path }: GraphNode): boolean => path[0] === EXISTENCE;

export const nodesAt = (entity: Entity, paths: readonly Path[]): GraphNode[] => paths.map((path) => ({ entity, path }));

export const existenceOf = (entity: Entity, holder: Path = []): GraphNode => ({ entity, path: [...holder, EXISTENCE] });

/** Whether writing one node can change the other. */
export function touches(a: GraphNode, b: GraphNode): boolean {
  const agree = (step: Step, other: Step | undefined): boolean =>
    other === undefined || step === other || step === ANY_ELEMENT || other === ANY_ELEMENT;
  return a.entity === b.entity && a.path.every((step, i) => agree(step, b.path[i]));
}

export function formatNode({ entity, path }: GraphNode): string {
  const spelt = formatPath([entity.name, ...path.filter((step) => step !== EXISTENCE)]).replaceAll(
    `[${ANY_ELEMENT}]`,
    '[*]',
  );
  return path.includes(EXISTENCE) ? `${spelt} (its existence)` : spelt;
}

interface Branch {
  readonly outputs: RuleOutput[];
  readonly children: Map<Entity | Step, Branch>;
}

const newBranch = (): Branch => ({ outputs: [], children: new Map() });

/** Finds the outputs that touch a node without comparing it with them all. */
export class OutputIndex {
  private readonly root = newBranch();

  add(output: RuleOutput): void {
    let branch = this.root;
    for (const step of [output.entity, ...output.path]) {
      const child = branch.children.get(step) ?? newBranch();
      branch.children.set(step, child);
      branch = child;
    }
    branch.outputs.push(output);
  }

  /** Those at the node, around it and inside it. */
  touching({ entity, path }: GraphNode): RuleOutput[] {
    const found: RuleOutput[] = [];
    const search = (branch: Branch | undefined, depth: number): void => {
      if (!branch) return;
      found.push(...branch.outputs);
      const step = path[depth];
      const anyChild = step === undefined || step === ANY_ELEMENT;
      const children = anyChild
        ? branch.children.values()
        : [step, ANY_ELEMENT].map((next) => branch.children.get(next));
      for (const child of children) search(child, depth + 1);
    };
    search(this.root.children.get(entity), 0);
    return found;
  }
}
