import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(ending) && !name.includes('node_modules'))
    .map((name) => join(folder, name));

const proseOf = (page) => readFileSync(page, 'utf8').replace(/^```.*?^```/gms, '');

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const isBroken = ({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));

test('every link in the manual leads to a file, and to a heading there', () => {
  const pages = [
    'README.md',
    'CHANGELOG.md',
    ...['docs', 'examples', 'bench', 'test'].flatMap((f) => filesIn(f, '.md')),
  ];
  const links = pages.flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)/g)].map(([, target, anchor]) => ({
      page,
      file: target ? join(dirname(page), target) : page,
      anchor,
    })),
  );
  expect(links).toContainEqual({ page: 'README.md', file: join('docs', 'guarantee.md'), anchor: undefined });
  expect(links.filter(isBroken)).toEqual([]);
});

test('every page and heading that the source names is there', () => {
  const named = ['lib', 'bench']
    .flatMap((folder) => filesIn(folder, '.ts'))
    .flatMap((source) =>
      [...readFileSync(source, 'utf8').matchAll(/(docs\/[\w-]+\.md)(?:#([\w-]+))?/g)].map(([, file, anchor]) => ({
        source,
        file,
        anchor,
      })),
    );
  expect(named.map(({ file }) => file)).toContain('docs/map.md');
  expect(named.filter(isBroken)).toEqual([]);
});

test('every file of lib/ that the page on the code names is there', () => {
  const named = proseOf('docs/developing.md').match(/(?<=`)(engine|map|rules)\/[\w/-]+\.ts(?=`)/g);
  expect(named).toContain('rules/index.ts');
  expect(named.filter((file) => !existsSync(join('lib', file)))).toEqual([]);
});
