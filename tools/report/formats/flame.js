/* Draws the profile that flame.c wrote into the page:
 *
 *   title, event, unit   text or null; `hit` is the word for one hit
 *   modules              [name, is missing from the archive] each
 *   functions            [name, file, line of declaration, module, is unknown] each
 *   nodes                the call tree, FIELDS numbers a node; 0 is the root, parents come first
 *   lines                with --by line: each node's file (0 for its function's) and line
 *
 * Nothing recurses, and drawing costs by the pixels in view, not by the size of the tree. Names
 * reach the page only through textContent and fillText. */
'use strict';

const ROW = 20, FONT = '12px system-ui, sans-serif';
const PARENT = 0, FUNCTION = 1, INLINED = 2, HITS = 3, WEIGHT = 4, CHILD = 5, SIBLING = 6, FIELDS = 7;

const $ = id => document.getElementById(id);
const profile = JSON.parse($('profile').textContent);
const viewport = $('viewport'), canvas = $('graph'), pen = canvas.getContext('2d');
const count = profile.nodes.length / FIELDS;
const field = (node, which) => profile.nodes[node * FIELDS + which];

const functions = profile.functions.map(([name, file, line, module, unknown]) =>
  ({name, file, line, unknown, module: profile.modules[module][0], missing: profile.modules[module][1]}));
const ROOT = {name: 'all'};
const functionOf = node => node ? functions[field(node, FUNCTION)] : ROOT;

function addUp(which) {
  const sums = new Float64Array(count);
  for (let node = count - 1; node > 0; node--)
    sums[field(node, PARENT)] += sums[node] += field(node, which);
  return sums;
}
const totals = {[HITS]: addUp(HITS), [WEIGHT]: addUp(WEIGHT)};
const hasWeights = totals[WEIGHT][0] > 0 && totals[WEIGHT].some((sum, node) => sum !== totals[HITS][node]);

/* ---- Layout. A row lists its nodes from left to right, without those of no width. ---- */

const left = new Float64Array(count), depth = new Uint32Array(count), bottom = new Uint32Array(count);
let size, rows, matchRows = [], matches = [];
let zoomed = 0, selected = 0, pointer = null, theme, view;

function layOut(measure) {
  size = totals[measure];
  bottom.fill(0);
  rows = [];
  for (let row = [0], below; row.length; row = below) {
    rows.push(row);
    below = [];
    for (const node of row) {
      let x = left[node];
      for (let child = field(node, CHILD); child; child = field(child, SIBLING)) {
        left[child] = x;
        x += size[child];
        if (size[child]) {
          bottom[child] = depth[child] = rows.length;
          below.push(child);
        }
      }
    }
  }
  for (let node = count - 1; node > 0; node--)
    bottom[field(node, PARENT)] = Math.max(bottom[field(node, PARENT)], bottom[node]);
}

/* The index in `row`, from `low` on, of the first node that ends after x. */
function firstAfter(row, x, low = 0) {
  for (let high = row.length; low < high;) {
    const middle = (low + high) >> 1;
    if (left[row[middle]] + size[row[middle]] > x) high = middle;
    else low = middle + 1;
  }
  return low;
}

const isInView = node => left[node] < left[zoomed] + size[zoomed] && left[node] + size[node] > left[zoomed];

/* The node under the pointer, or undefined. */
function pointed() {
  if (!pointer) return undefined;
  const box = canvas.getBoundingClientRect();
  const x = left[zoomed] + (pointer.clientX - box.left) / box.width * size[zoomed];
  const row = rows[Math.floor((pointer.clientY - box.top + viewport.scrollTop) / ROW)] ?? [];
  const node = row[firstAfter(row, x)];
  return left[node] <= x ? node : undefined;
}

/* ---- Drawing ---- */

function texture(side, color, isInked) {
  const tile = Object.assign(document.createElement('canvas'), {width: side, height: side});
  const ink = Object.assign(tile.getContext('2d'), {fillStyle: color});
  for (let i = 0; i < side * side; i++)
    if (isInked(i % side, Math.floor(i / side))) ink.fillRect(i % side, Math.floor(i / side), 1, 1);
  return pen.createPattern(tile, 'repeat');
}

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const get = name => style.getPropertyValue('--' + name).trim();
  theme = {
    text: get('text'), match: get('match'), unknown: get('unknown'), root: get('rule'),
    called: get('called-tone'), inlined: get('inlined-tone'),
    stripes: texture(8, get('stripe'), (x, y) => (x + y) % 8 < 3),
    dots: texture(4, get('faint') + '70', (x, y) => !x && !y),
  };
}

/* A name has the same colour wherever it is. */
function colorOf(node) {
  const fn = functionOf(node);
  if (!node) return theme.root;
  if (fn.unknown) return theme.unknown;
  fn.shade ??= [...fn.name.slice(0, 200)].reduce((hash, c) => (hash * 31 + c.codePointAt(0)) % 1009, 0) % 18;
  return field(node, INLINED) ? `hsl(${170 + 2 * fn.shade} ${theme.inlined})`
                              : `hsl(${8 + 2 * fn.shade} ${theme.called})`;
}

/* `a::b<c<d>>::e(f)` is `a::b::e`. Rust's `<T as Trait>::f` and `(anonymous namespace)` stay. */
function abridge(name) {
  let text = name.slice(0, 2000);
  for (let pass = 0; pass < 12; pass++)
    text = text.replace(/(?<=[\w\]])(?<!operator)<[^<>]*>/g, '');
  return text.replace(/(?<=[^\s:(])(?<!operator)\([^()]*\)( const)?/g, '');
}

function labelOf(node, room) {
  const fn = functionOf(node), line = profile.lines?.[2 * node + 1], suffix = line ? ':' + line : '';
  const fits = text => text.length < room && pen.measureText(text).width <= room;
  if (fits(fn.name + suffix)) return fn.name + suffix;
  const text = (fn.abridged ??= fn.unknown ? fn.name : abridge(fn.name)) + suffix;
  if (fits(text)) return text;
  let length = Math.floor(text.length * room / pen.measureText(text).width);
  while (length > 1 && !fits(text.slice(0, length) + '\u2026')) length--;
  return length > 1 ? text.slice(0, length) + '\u2026' : '';
}

function boxOf(node) {
  const scale = view.width / size[zoomed];
  const x = Math.max(0, Math.round((left[node] - left[zoomed]) * scale));
  const end = Math.min(view.width, Math.round((left[node] + size[node] - left[zoomed]) * scale));
  return [x, depth[node] * ROW - view.top, Math.max(1, end - x - 1), ROW - 1];
}

function drawNode(node, color) {
  const box = boxOf(node), [x, y, width] = box, inlined = field(node, INLINED);
  const overlay = inlined ? theme.stripes : functionOf(node).unknown && theme.dots;
  for (const fill of overlay && width > 2 ? [color, overlay] : [color]) {
    pen.fillStyle = fill;
    pen.fillRect(...box);
  }
  if (width < 28) return;
  pen.font = inlined ? 'italic ' + FONT : FONT;
  pen.fillStyle = theme.text;
  pen.fillText(labelOf(node, width - 8), x + 4, y + 14);
}

/* Of the nodes within one pixel, only the first is drawn. */
function drawRow(row, color) {
  const pixel = size[zoomed] / view.width;
  for (let i = firstAfter(row, left[zoomed]); i < row.length && isInView(row[i]);) {
    drawNode(row[i], color ?? colorOf(row[i]));
    i = firstAfter(row, left[row[i]] + pixel, i + 1);
  }
}

function draw() {
  const width = viewport.clientWidth, height = viewport.clientHeight, ratio = devicePixelRatio;
  Object.assign(canvas, {width: Math.round(width * ratio), height: Math.round(height * ratio)});
  Object.assign(canvas.style, {width: width + 'px', height: height + 'px'});
  pen.scale(ratio, ratio);
  view = {width, top: Math.max(0, Math.round(viewport.scrollTop))};
  for (let level = Math.floor(view.top / ROW); rows[level] && level * ROW < view.top + height; level++) {
    pen.globalAlpha = level < depth[zoomed] ? 0.65 : 1;
    drawRow(rows[level]);
    drawRow(matchRows[level] ?? [], theme.match);
  }
  point();
}

/* Outline and describe the frame under the pointer, or else the selected one. */
function point() {
  const hovered = pointed(), node = hovered ?? selected, [x, y, width, height] = boxOf(node);
  $('outline').hidden = hovered === undefined && !selected && !viewport.matches(':focus-visible');
  $('outline').style.cssText = `left: ${x}px; top: ${y + view.top}px; width: ${width}px; height: ${height}px`;
  canvas.style.cursor = hovered === undefined ? '' : 'pointer';
  describe(node);
}

/* ---- Words ---- */

const plural = (number, word) => `${number.toLocaleString('en')} ${word}${number === 1 ? '' : 's'}`;
const percent = (part, whole) => part && part < whole / 1e4 ? '<0.01%' : (100 * part / whole).toFixed(2) + '%';

function amount(hits, weight) {
  const text = plural(hits, profile.hit);
  if (!hasWeights) return text;
  if (profile.unit !== 'nanoseconds') return `${text}, ${weight.toLocaleString('en')} ${profile.unit ?? 'weight'}`;
  const [unit, scale] = [['s', 1e9], ['ms', 1e6], ['\u00b5s', 1e3]].find(each => weight >= each[1]) ?? ['ns', 1];
  return `${text}, ${+(weight / scale).toFixed(2)} ${unit}`;
}

/* Setting equal text would drop the user's selection, and make screen readers say it again. */
function say(id, ...parts) {
  const text = parts.filter(Boolean).join(' \u00b7 ');
  if ($(id).textContent !== text) $(id).textContent = text;
}

function describe(node) {
  const fn = functionOf(node), self = field(node, size === totals[HITS] ? HITS : WEIGHT);
  let {file, line} = fn;
  if (node && profile.lines) {
    file = profile.lines[2 * node] === 0 ? file : profile.lines[2 * node];
    line = profile.lines[2 * node + 1];
  }
  say('name', fn.name);
  say('shares', `total ${percent(size[node], size[0])} (${amount(totals[HITS][node], totals[WEIGHT][node])})`,
      `self ${percent(self, size[0])} (${amount(field(node, HITS), field(node, WEIGHT))})`);
  say('facts', field(node, INLINED) && 'inlined', fn.unknown && 'unknown code', fn.module,
      fn.unknown && fn.missing && 'not in the archive', file && (line ? `${file}:${line}` : file));
}

/* ---- Search ---- */

function matcher(query) {
  const pattern = /^\/(.+)\/(i?)$/.exec(query), lower = query.toLowerCase();
  if (!pattern) return fn => (fn.lower ??= fn.name.toLowerCase()).includes(lower);
  const regex = new RegExp(pattern[1], pattern[2]);
  return fn => regex.test(fn.name);
}

/* `matches` are those with no match among their callers, so no cost is in two of them. */
function search() {
  const query = $('search').value;
  matchRows = [];
  matches = [];
  if (!query) return say('matched');
  let isMatch;
  try {
    isMatch = functions.map(matcher(query));
  } catch {
    return say('matched', 'Not a regular expression');
  }
  const covered = new Uint8Array(count);
  for (const row of rows.slice(1)) {
    for (const node of row) {
      covered[node] = covered[field(node, PARENT)];
      if (!isMatch[field(node, FUNCTION)]) continue;
      (matchRows[depth[node]] ??= []).push(node);
      if (!covered[node]) matches.push(node);
      covered[node] = 1;
    }
  }
  matches.sort((a, b) => size[b] - size[a]);
  const sum = nodes => nodes.reduce((total, node) => total + size[node], 0);
  const inZoom = covered[zoomed] ? size[zoomed] : sum(matches.filter(isInView));
  if (!matches.length) return say('matched', 'No match');
  say('matched', `Matched ${percent(sum(matches), size[0])}`, zoomed && `${percent(inZoom, size[zoomed])} of zoom`);
}

/* ---- Input ---- */

function select(node) {
  const y = depth[node] * ROW;
  selected = node;
  viewport.scrollTop = Math.min(y, Math.max(viewport.scrollTop, y + ROW - viewport.clientHeight));
  draw();
}

function zoom(node) {
  zoomed = node;
  $('reset').disabled = !node;
  $('depth').style.height = (bottom[node] + 1) * ROW + 'px';
  search();
  select(node);
}

function neighbor(step) {
  const row = rows[depth[selected]], node = row[row.indexOf(selected) + step];
  return isInView(node) ? node : selected;
}

/* The widest callee in view, `levels` down or as far as there is one. */
function callee(levels) {
  let node = selected;
  for (let parent; levels-- && parent !== node;) {
    parent = node;
    for (let child = field(parent, CHILD); child; child = field(child, SIBLING))
      if (size[child] && isInView(child) && (node === parent || size[child] > size[node])) node = child;
  }
  return node;
}

function caller(levels) {
  let node = selected;
  while (levels-- && node) node = field(node, PARENT);
  return node;
}

const page = () => Math.floor(viewport.clientHeight / ROW);
const GRAPH_KEYS = {
  ArrowLeft: () => select(neighbor(-1)), ArrowRight: () => select(neighbor(1)),
  ArrowUp: () => select(caller(1)), ArrowDown: () => select(callee(1)),
  PageUp: () => select(caller(page())), PageDown: () => select(callee(page())),
  Home: () => select(0), End: () => select(callee(count)),
  Enter: () => zoom(selected), ' ': () => zoom(selected), Backspace: () => zoom(field(zoomed, PARENT)),
};
const PAGE_KEYS = {Escape: () => zoom(0), '/': () => { $('search').focus(); $('search').select(); }};
const SEARCH_KEYS = {
  Enter() {
    if (!matches.length) return;
    const node = matches[(matches.indexOf(selected) + 1) % matches.length];
    if (!isInView(node)) zoom(0);
    select(node);
  },
  Escape() {
    $('search').value = '';
    search();
    viewport.focus();
    draw();
  },
};

function onKey(event) {
  const action = event.target === $('search') ? SEARCH_KEYS[event.key]
    : PAGE_KEYS[event.key] ?? (event.target.closest('header') ? undefined : GRAPH_KEYS[event.key]);
  if (!action || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  event.preventDefault();
  pointer = null;
  action();
}

function start() {
  const measure = $('measure');
  if (hasWeights) measure.add(new Option(profile.unit === 'nanoseconds' ? 'time' : profile.unit ?? 'weight', WEIGHT));
  if (totals[HITS][0]) measure.add(new Option(profile.hit + 's', HITS));
  measure.hidden = measure.length < 2;
  readTheme();
  layOut(+measure.value);
  zoom(0);

  measure.onchange = () => { layOut(+measure.value); zoom(size[zoomed] ? zoomed : 0); };
  $('search').oninput = () => { search(); draw(); };
  $('reset').onclick = () => { zoom(0); viewport.focus(); };
  canvas.onmousemove = event => { pointer = event; point(); };
  canvas.onmouseleave = () => { pointer = null; point(); };
  canvas.onclick = event => {
    pointer = event;
    const node = pointed();
    if (node !== undefined) zoom(node);
  };
  document.onkeydown = onKey;
  viewport.onfocus = viewport.onblur = point;
  viewport.onscroll = window.onresize = draw;
  new ResizeObserver(draw).observe(viewport);
  matchMedia('(prefers-color-scheme: dark)').onchange = () => { readTheme(); draw(); };
}

document.title = `${profile.title} \u2013 flame graph`;
say('title', profile.title);
say('summary', profile.event, amount(totals[HITS][0], totals[WEIGHT][0]));
if (totals[HITS][0] || totals[WEIGHT][0]) {
  start();
} else {
  for (const element of document.querySelectorAll('input, select, button, #details, main, footer'))
    element.hidden = true;
  $('empty').hidden = false;
}
