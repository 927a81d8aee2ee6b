/* Draws the profile that flame.c wrote into the page:
 *
 *   title, event, unit   text or null; `hit` is the word for one hit
 *   base                 the title of the profile that it is compared with, or null
 *   comparesWeights      whether a node's BASE is a weight, and not hits
 *   modules              [name, is missing from the archive] each
 *   functions            [name, file, line of declaration, module, is unknown, short name or null,
 *                        is a slice] each
 *   nodes                the call tree, FIELDS numbers a node; 0 is the root, parents come first
 *   lines                with --by line: each node's file (0 for its function's) and line
 *
 * Nothing recurses, and drawing costs by the pixels in view, not by the size of the tree. Names
 * reach the page only through textContent and fillText. */
'use strict';

const ROW = 20, FONT = '12px system-ui, sans-serif';
const PARENT = 0, FUNCTION = 1, INLINED = 2, HITS = 3, WEIGHT = 4, CHILD = 5, SIBLING = 6, BASE = 7;

const $ = id => document.getElementById(id);
const profile = JSON.parse($('profile').textContent);
const FIELDS = profile.base === null ? 7 : 8, COSTS = [HITS, WEIGHT, BASE].filter(which => which < FIELDS);
const COMPARED = profile.comparesWeights ? WEIGHT : HITS;
const viewport = $('viewport'), canvas = $('graph'), pen = canvas.getContext('2d');

const functions = profile.functions.map(([name, file, line, module, unknown, short, slice]) => ({
  name, file, line, unknown, slice, short: short ?? name,
  module: profile.modules[module][0], missing: profile.modules[module][1],
}));
const ROOT = {name: 'all', short: 'all'};

/* The tree that is shown: the profile's own, or that inverted. */
let tree, count, totals, left, depth, bottom;
const field = (node, which) => tree.nodes[node * FIELDS + which];
const functionOf = node => node ? functions[field(node, FUNCTION)] : ROOT;

function addUp(which) {
  const sums = new Float64Array(count);
  for (let node = count - 1; node > 0; node--)
    sums[field(node, PARENT)] += sums[node] += field(node, which);
  return sums;
}

function useTree(chosen) {
  tree = chosen;
  count = tree.nodes.length / FIELDS;
  totals = Object.fromEntries(COSTS.map(which => [which, addUp(which)]));
  left = new Float64Array(count);
  depth = new Uint32Array(count);
  bottom = new Uint32Array(count);
}

useTree(profile);
const hasWeights = totals[WEIGHT][0] > 0 && totals[WEIGHT].some((sum, node) => sum !== totals[HITS][node]);

/* ---- Inverting. Each stack starts from its innermost frame, so the tree is built a level at a time from
 * the samples' own nodes upwards. Slices stay on top. It can be far larger than the profile, and ends after
 * MOST_STEPS. ---- */

const MOST_STEPS = 5e6;
let inverted;

function invert() {
  const own = (node, which) => profile.nodes[node * FIELDS + which];
  const lineOf = node => profile.lines?.slice(2 * node, 2 * node + 2) ?? [];
  const nodes = Array(FIELDS).fill(0), lines = profile.lines && [0, 0];
  const isSlice = node => node && functions[own(node, FUNCTION)].slice;
  const sources = [], slices = [[]];
  const advance = path => {
    const above = slices[path.source];
    const at = path.step < above.length ? above[path.step] : path.step === above.length ? path.source : own(path.at, PARENT);
    path.at = path.step++ >= above.length && isSlice(at) ? 0 : at;
    return path;
  };
  for (let node = 1; node < profile.nodes.length / FIELDS; node++) {
    slices[node] = isSlice(node) ? [...slices[own(node, PARENT)], node] : slices[own(node, PARENT)];
    if (COSTS.some(which => own(node, which))) sources.push(advance({source: node, step: 0}));
  }
  const settle = (node, {source}) => COSTS.forEach(which => { nodes[node * FIELDS + which] += own(source, which); });
  const nameOf = ([{at}]) => functions[own(at, FUNCTION)].name;
  const byName = (a, b) => (nameOf(a) > nameOf(b)) - (nameOf(a) < nameOf(b));
  const inOrder = (a, b) => isSlice(a[0].at) && isSlice(b[0].at) ? ranks[a[0].at] - ranks[b[0].at] : byName(a, b);
  const ranks = new Uint32Array(slices.length);
  for (let node = 0; node < slices.length; node++)
    for (let child = own(node, CHILD), rank = 0; child; child = own(child, SIBLING)) ranks[child] = rank++;

  let steps = 0;
  for (let level = [[0, sources]], below; level.length; level = below) {
    below = [];
    const isLast = steps > MOST_STEPS;
    for (const [parent, paths] of level) {
      const groups = new Map();
      for (const path of paths) {
        if (!path.at || isLast) {
          settle(parent, path);
          continue;
        }
        const key = lines ? [own(path.at, FUNCTION), ...lineOf(path.at)].join() : own(path.at, FUNCTION);
        groups.get(key)?.push(path) ?? groups.set(key, [path]);
        steps++;
      }
      let link = parent * FIELDS + CHILD;
      for (const group of [...groups.values()].sort(inOrder)) {
        const node = nodes[link] = nodes.length / FIELDS, {at} = group[0];
        nodes.push(parent, own(at, FUNCTION), +group.every(path => own(path.at, INLINED)), ...Array(FIELDS - 3).fill(0));
        lines?.push(...lineOf(at));
        group.forEach(advance);
        below.push([node, group]);
        link = node * FIELDS + SIBLING;
      }
    }
  }
  return {nodes, lines};
}

/* ---- Layout. A row lists its nodes from left to right, without those of no width. ---- */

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
    called: get('called-tone'), inlined: get('inlined-tone'), change: get('change-light'),
    stripes: texture(8, get('stripe'), (x, y) => (x + y) % 8 < 3),
    dots: texture(4, get('faint') + '70', (x, y) => !x && !y),
  };
}

const shareOf = (cost, which) => cost / (totals[which][0] || 1);

/* The more of a frame's share is new or gone, the stronger. */
function colorOfChange(node) {
  const now = shareOf(totals[COMPARED][node], COMPARED), before = shareOf(totals[BASE][node], BASE);
  const change = (now - before) / (Math.max(now, before) || 1);
  return `hsl(${change > 0 ? 4 : 212} ${Math.round(90 * Math.min(1, 1.5 * Math.abs(change)))}% ${theme.change})`;
}

/* A name has the same colour wherever it is. */
function colorOf(node) {
  const fn = functionOf(node);
  if (node && totals[BASE]) return colorOfChange(node);
  if (!node || fn.slice) return theme.root;
  if (fn.unknown) return theme.unknown;
  fn.shade ??= [...fn.name.slice(0, 200)].reduce((hash, c) => (hash * 31 + c.codePointAt(0)) % 1009, 0) % 18;
  return field(node, INLINED) ? `hsl(${170 + 2 * fn.shade} ${theme.inlined})`
                              : `hsl(${8 + 2 * fn.shade} ${theme.called})`;
}

function labelOf(node, room) {
  const fn = functionOf(node), line = tree.lines?.[2 * node + 1], suffix = line ? ':' + line : '';
  const fits = text => text.length < room && pen.measureText(text).width <= room;
  const text = fn.short.slice(0, 2000) + suffix;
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

function change(cost, base) {
  const now = shareOf(cost, COMPARED), before = shareOf(base, BASE), points = 100 * (now - before);
  return `${percent(now, 1)}, base ${percent(before, 1)} (${points < 0 ? '\u2212' : '+'}${Math.abs(points).toFixed(2)})`;
}

/* In the inverted view a frame has no cost of its own. */
function describe(node) {
  const fn = functionOf(node), self = field(node, size === totals[HITS] ? HITS : WEIGHT), hasSelf = tree === profile;
  let {file, line} = fn;
  if (node && tree.lines) {
    file = tree.lines[2 * node] === 0 ? file : tree.lines[2 * node];
    line = tree.lines[2 * node + 1];
  }
  say('name', fn.name);
  if (totals[BASE])
    say('shares', `total ${change(totals[COMPARED][node], totals[BASE][node])}`,
        hasSelf && `self ${change(field(node, COMPARED), field(node, BASE))}`);
  else
    say('shares', `total ${percent(size[node], size[0])} (${amount(totals[HITS][node], totals[WEIGHT][node])})`,
        hasSelf && `self ${percent(self, size[0])} (${amount(field(node, HITS), field(node, WEIGHT))})`);
  say('facts', field(node, INLINED) && 'inlined', fn.unknown && 'unknown code', fn.module,
      fn.unknown && fn.missing && 'not in the archive', file && (line ? `${file}:${line}` : file));
}

/* ---- Search ---- */

function matcher(query) {
  const pattern = /^\/(.+)\/(i?)$/.exec(query), lower = query.toLowerCase();
  if (!pattern) return fn => (fn.lower ??= `${fn.name}\n${fn.short}`.toLowerCase()).includes(lower);
  const regex = new RegExp(pattern[1], pattern[2]);
  return fn => regex.test(fn.name) || regex.test(fn.short);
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

function toggleInversion() {
  useTree(tree === profile ? inverted ??= invert() : profile);
  $('invert').setAttribute('aria-pressed', tree !== profile);
  layOut(+$('measure').value);
  zoom(0);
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
const PAGE_KEYS = {
  Escape: () => zoom(0), i: toggleInversion, '/': () => { $('search').focus(); $('search').select(); },
};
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
  if (totals[BASE]) {
    if (hasWeights) measure.value = COMPARED;
    if (totals[BASE][0]) measure.add(new Option('base', BASE));
    for (const item of document.querySelectorAll('.grew, .same, .shrank, .called')) item.hidden = !item.hidden;
  }
  measure.hidden = measure.length < 2;
  readTheme();
  layOut(+measure.value);
  zoom(0);

  measure.onchange = () => { layOut(+measure.value); zoom(size[zoomed] ? zoomed : 0); };
  $('search').oninput = () => { search(); draw(); };
  $('invert').onclick = () => { toggleInversion(); viewport.focus(); };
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
say('summary', profile.event, amount(totals[HITS][0], totals[WEIGHT][0]), totals[BASE] && `compared with ${profile.base}`);
if (totals[HITS][0] || totals[WEIGHT][0]) {
  start();
} else {
  for (const element of document.querySelectorAll('input, select, button, #details, main, footer'))
    element.hidden = true;
  $('empty').hidden = false;
}
