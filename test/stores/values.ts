/** A document with every type of DynamoDB, and what each store's own driver finds of it. */

export const DIGITS = '12345678901234567890123456789012345678';
export const EVERY_TYPE = {
  text: { S: 'naïve 😀' },
  empty: { S: '' },
  whole: { N: '42' },
  fraction: { N: '-0.10' },
  long: { N: DIGITS },
  bytes: { B: 'AP8=' },
  yes: { BOOL: true },
  nothing: { NULL: true },
  texts: { SS: ['b', 'a'] },
  numbers: { NS: ['10', '9'] },
  binaries: { BS: ['Ag==', 'AQ=='] },
  list: { L: [{ S: 'x' }, { NULL: true }] },
  map: { M: { z: { N: '1' }, a: { M: {} } } },
};
const AS_JSON = {
  text: 'naïve 😀',
  empty: '',
  whole: 42,
  fraction: -0.1,
  yes: true,
  nothing: null,
  texts: ['a', 'b'],
  numbers: [9, 10],
  list: ['x', null],
  map: { a: {}, z: 1 },
};
const binary = (base64) => ({ $binary: { base64, subType: '00' } });
export const ARRIVES = {
  valkey: {
    text: 'naïve 😀',
    empty: '',
    whole: '42',
    fraction: '-0.1',
    long: DIGITS,
    bytes: 'AP8=',
    yes: 'true',
    texts: '["a","b"]',
    numbers: '[9,10]',
    binaries: '["AQ==","Ag=="]',
    list: '["x",null]',
    map: '{"a":{},"z":1}',
  },
  opensearch: { ...AS_JSON, long: Number(DIGITS), bytes: 'AP8=', binaries: ['AQ==', 'Ag=='] },
  mongodb: {
    ...AS_JSON,
    long: { $numberDecimal: '1.234567890123456789012345678901235E+37' },
    bytes: binary('AP8='),
    binaries: [binary('AQ=='), binary('Ag==')],
  },
};
