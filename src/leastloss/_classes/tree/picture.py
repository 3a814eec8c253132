"""A tree from left to right: cards for tests and leaves, joined by bands as wide as their rows."""

from dataclasses import dataclass, field

from leastloss._classes.hypothesis import Training
from leastloss._classes.tree.histogram_picture import histogram_height, histogram_svg
from leastloss._classes.tree.nodes import Node, TreeNodes
from leastloss._classes.tree.text import branch_label, tree_text
from leastloss._display import svg, words
from leastloss._display.svg import LINE, MUTED
from leastloss._errors import counted

_CARD, _LEAF, _BEND, _LABEL, _PAD = 156, 176, 34, 122, 8
_WIDEST_BAND, _GAP, _MARGIN = 48, 10, 10


@dataclass
class _Shape:
    """A subtree's layout: its text, its height, and its top node's position."""

    node: Node
    label: list[str]
    full_label: str
    title: list[str]
    details: list[str]
    full_title: str = ""
    children: list["_Shape"] = field(default_factory=list)
    card: float = 0
    height: float = 0
    centre: float = 0
    lead: float = 0  # Room above the first child.


def tree_svg(tree: TreeNodes, training: Training, title: str) -> str:
    return _Drawing(tree, training).finished(title)


class _Drawing:
    def __init__(self, tree: TreeNodes, training: Training) -> None:
        self.tree, self.training, self.schema = tree, training, training.schema
        self.target = self.schema.targets[0]
        self.bands: list[str] = []
        self.cards: list[str] = []
        values = [node.estimates[0].value for node in tree.nodes]
        self.extremes = min(*values, self.target.low or 0), max(*values, self.target.high or 0)
        if self.schema.survival is not None:
            self.extremes = 0, 1

    def finished(self, title: str) -> str:
        root = self._measured(0, "")
        width = max(2 * _MARGIN + self.tree.depth * (_CARD + _BEND + _LABEL) + _LEAF, 340)
        top = self._legend(width)
        self._draw(root, _MARGIN, top)
        return svg.picture(
            width,
            top + root.height + _MARGIN,
            title,
            tree_text(self.tree, self.training),
            self.bands + self.cards,
        )

    def _thickness(self, node: Node) -> float:
        return max(_WIDEST_BAND * min(node.weight / self.tree.nodes[0].weight, 1), 0.8)

    def _measured(self, index: int, label: str) -> _Shape:
        node = self.tree.nodes[index]
        shape = _Shape(node, svg.wrap(label, _LABEL - 4, 4), label, [], [])
        if node.test:
            column = self.schema.features[node.test.column]
            shape.full_title = column.name
            shape.title = svg.wrap(column.name, (_CARD - 2 * _PAD) / 1.1, 3)
            shape.details = [counted(node.rows, "row")]
            shape.children = [
                self._measured(child, branch_label(node.test, column, at, 8))
                for at, child in enumerate(node.children)
            ]
            chart = histogram_height(node, column)
        else:
            leaf = self.tree.leaf(index, self.training)
            shape.full_title = leaf.outcome(self.training)
            shape.title = svg.wrap(shape.full_title, (_LEAF - 2 * _PAD) / 1.1, 3)
            shape.details = svg.wrap(leaf.support(self.schema), _LEAF - 2 * _PAD, 4)
            chart = 12
        shape.card = LINE * (len(shape.title) + len(shape.details)) + chart + 10
        above = max(shape.card / 2, self._thickness(node) / 2 + LINE * len(shape.label) + 2)
        stack, centre = sum(child.height + _GAP for child in shape.children) - _GAP, 0.0
        if shape.children:
            first, last = shape.children[0], shape.children[-1]
            centre = (first.centre + stack - last.height + last.centre) / 2
        shape.centre = max(above, centre)
        shape.lead = shape.centre - centre
        shape.height = max(shape.lead + stack, shape.centre + shape.card / 2)
        return shape

    def _legend(self, width: float) -> float:
        x, y = _MARGIN, _MARGIN
        classes = len(self.tree.nodes[0].estimates[0].counts)
        shown = min(classes, len(svg.COLOURS))
        entries = [(svg.colour_of(code), words.level(self.target, code)) for code in range(shown)]
        if classes > shown:
            entries.append((svg.colour_of(shown), "other classes"))
        if not classes:
            low, high = map(words.number, self.extremes)
            entries.append(
                (svg.COLOURS[0], f"each leaf's prediction, on a scale from {low} to {high}")
            )
        for colour, name in entries:
            line = svg.wrap(name, width - 2 * _MARGIN - 16 if not classes else 200, 1)
            size = 16 + svg.width_of(line[0]) + 14
            if x > _MARGIN and x + size > width:
                x, y = _MARGIN, y + LINE
            self.cards += [
                svg.box(x, y + 3, 11, 11, colour, radius=2),
                svg.text(x + 16, y, line, full=name),
            ]
            x += int(size)
        return y + LINE + _GAP

    def _draw(self, shape: _Shape, x: float, top: float) -> None:
        node, middle = shape.node, top + shape.centre
        width, y = _CARD if node.test else _LEAF, middle - shape.card / 2
        self.cards.append(
            svg.box(x, y, width, shape.card, "#fff" if node.test else "#f6f8fa", "#8c959f", 5)
        )
        self.cards.append(svg.text(x + _PAD, y + 4, shape.title, full=shape.full_title, bold=True))
        y += 4 + LINE * len(shape.title)
        self.cards.append(svg.text(x + _PAD, y, shape.details, fill=MUTED))
        y += LINE * len(shape.details) + 3
        if node.test:
            column = self.schema.features[node.test.column]
            self.cards += histogram_svg(node, node.test, column, x + _PAD, y, _CARD - 2 * _PAD)
        else:
            self._bar(node, x + _PAD, y)

        start = middle - sum(self._thickness(child.node) for child in shape.children) / 2
        start, top = max(start, middle - shape.card / 2), top + shape.lead
        for child in shape.children:
            thickness = self._thickness(child.node)
            end = top + child.centre - thickness / 2
            self._band(child.node, x + _CARD, min(start, middle + shape.card / 2 - thickness), end)
            self.cards.append(
                svg.text(
                    x + _CARD + _BEND,
                    end - 2 - LINE * len(child.label),
                    child.label,
                    full=child.full_label,
                )
            )
            self._draw(child, x + _CARD + _BEND + _LABEL, top)
            start, top = start + thickness, top + child.height + _GAP

    def _shares(self, node: Node) -> list[tuple[str, float]]:
        counts = node.estimates[0].counts
        return [
            (svg.colour_of(code), count / sum(counts)) for code, count in enumerate(counts) if count
        ]

    def _band(self, node: Node, x: float, start: float, end: float) -> None:
        bend, stop = x + _BEND - 4, x + _BEND + _LABEL
        half = (x + bend) / 2
        for colour, share in self._shares(node) or [("#8c959f", 1.0)]:
            size = share * self._thickness(node)
            there = (
                f"M{x:.0f} {start:.2f}C{half:.0f} {start:.2f} {half:.0f} {end:.2f} {bend:.0f} "
                f"{end:.2f}H{stop:.0f}"
            )
            start, end = start + size, end + size
            back = (
                f"V{end:.2f}H{bend:.0f}C{half:.0f} {end:.2f} {half:.0f} {start:.2f} {x:.0f} "
                f"{start:.2f}Z"
            )
            self.bands.append(
                f'<path d="{there}{back}" fill="{colour}" stroke="{colour}" stroke-width="0.5" '
                'opacity="0.6"/>'
            )

    def _bar(self, node: Node, x: float, y: float) -> None:
        width, (low, high) = _LEAF - 2 * _PAD, self.extremes
        self.cards.append(svg.box(x, y, width, 7, "#dde2e7"))
        value = node.estimates[0].value
        if self.schema.survival is not None:
            value = self.training.risk(value) or 0.0
        position = (value / 2 - low / 2) / ((high / 2 - low / 2) or 1)
        for colour, share in self._shares(node) or [(svg.COLOURS[0], position)]:
            self.cards.append(svg.box(x, y, width * share, 7, colour))
            x += width * share
