"""A fitted tree, with the ways in which it is shown."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from leastloss._arrays import Floats
from leastloss._classes.effects import Effects
from leastloss._classes.follow_up import MOST_CURVES_DRAWN, Observed, survival_chart
from leastloss._classes.hypothesis import Hypothesis, Training
from leastloss._classes.tree.effects import tree_effects
from leastloss._classes.tree.nodes import Node, TreeNodes
from leastloss._classes.tree.picture import tree_svg
from leastloss._classes.tree.text import branch_label, fallback_sentence, tree_text
from leastloss._data.dataset import Dataset
from leastloss._display import words
from leastloss._display.sections import Section
from leastloss._display.svg import dot_text
from leastloss._errors import counted
from leastloss._losses.base import Estimate
from leastloss._schema.columns import Schema

_MOST_LEAVES_DRAWN = 128
_HAZARD_RATIOS = "Hazard ratios are to all the rows together. Observed risks are Kaplan-Meier's."


class FittedTree(TreeNodes, frozen=True, tag="tree"):
    noun: ClassVar[str] = "tree"

    def with_estimates(self, change: Callable[[Estimate], Estimate]) -> Hypothesis:
        nodes = (replace(one, estimates=(*map(change, one.estimates),)) for one in self.nodes)
        return replace(self, nodes=tuple(nodes))

    def as_searched(self) -> "FittedTree":
        nodes = (
            one
            if one.searched_rate is None
            else replace(one, estimates=(Estimate(one.searched_rate),), searched_rate=None)
            for one in self.nodes
        )
        return replace(self, nodes=tuple(nodes))

    def with_curves(self, data: Dataset) -> "FittedTree":
        """A copy whose leaves have the events and the Kaplan-Meier curves of these rows."""
        nodes = list(self.nodes)
        for at, rows in self.walk(data.features, np.arange(len(data))):
            if nodes[at].test is None:
                nodes[at] = replace(nodes[at], observed=Observed.of(data, rows))
        return replace(self, nodes=tuple(nodes))

    def size_text(self) -> str:
        return f"{counted(self.leaves, 'leaf', 'leaves')}, depth {self.depth}"

    def text(self, training: Training) -> str:
        outline = self.with_legend(tree_text(self, training), training)
        if training.schema.survival is not None and self.leaves > 1:
            outline += f"\n\n{_HAZARD_RATIOS}"
        return f"{outline}\n\n{fallback_sentence(self, training.schema)}".rstrip()

    def effects(self, schema: Schema) -> Effects:
        return tree_effects(self, schema)

    def picture(self, training: Training, title: str) -> str:
        return tree_svg(self, training, title)

    def graph(self, training: Training) -> list[str]:
        schema, lines = training.schema, []
        for index, node in enumerate(self.nodes):
            if node.test is None:
                leaf = self.leaf(index, training)
                label = f"{leaf.outcome(training)}\0{leaf.support(schema)}"
                lines.append(f"n{index} [label={dot_text(label)}, style=filled];")
                continue
            column = schema.features[node.test.column]
            label = f"{words.safe(column.name)}\0{counted(node.rows, 'row')}"
            lines.append(f"n{index} [label={dot_text(label)}];")
            lines += [
                f"n{index} -> n{child} [label={dot_text(branch_label(node.test, column, at))}];"
                for at, child in enumerate(node.children)
            ]
        return lines

    def sections(
        self, training: Training, title: str, sample: Dataset | None, lower_bound: float
    ) -> list[Section]:
        rules = [*super().sections(training, title, sample, lower_bound), *self._curves(training)]
        if self.leaves > _MOST_LEAVES_DRAWN:
            return rules
        caption = (
            "Read from left to right. A band is as wide as its share of the training rows. A card "
            "shows its column's histogram for the rows that reach it, and the dark line is "
            f"the cut. {fallback_sentence(self, training.schema)}"
        )
        picture = self.picture(training, title)
        return [Section(picture=picture, width=210 * self.depth, caption=caption), *rules]

    def _curves(self, training: Training) -> list[Section]:
        """The section on the leaves' Kaplan-Meier curves, if they have any."""
        found = [
            (rule, self.nodes[rule.node or 0].observed)
            for rule in self.rules(training)
            if not rule.is_fallback
        ]
        leaves = [(str(at), rule, own) for at, (rule, own) in enumerate(found, 1) if own]
        if not leaves:
            return []
        caption = "The Kaplan-Meier curve of the training rows in each leaf."
        if len(leaves) > MOST_CURVES_DRAWN:
            caption += f" Only the {MOST_CURVES_DRAWN} leaves with most events are drawn."
            leaves = sorted(leaves, key=lambda one: -one[2].events)[:MOST_CURVES_DRAWN]
        curves = [(f"leaf {number}", own) for number, _, own in leaves]
        rows = [[number, rule.premise, rule.outcome] for number, rule, _ in leaves]
        section = Section(
            title="Survival in each leaf",
            text=_HAZARD_RATIOS,
            table=[["leaf", "if", "predict"], *rows],
            text_columns=3,
            charts=[survival_chart(curves, training.schema, caption)],
        )
        return [section]

    def stability(self, fits: Sequence[Hypothesis], schema: Schema) -> list[Section]:
        """A report section on which columns the folds' trees split on first and second."""
        first, second = Counter[int](), Counter[int]()
        cuts: dict[int, set[str]] = {}
        for tree in (one for one in fits if isinstance(one, FittedTree)):
            root = tree.nodes[0]
            if root.test:
                first[root.test.column] += 1
                column = schema.features[root.test.column]
                label = "" if column.is_withheld else branch_label(root.test, column, 0, 3)
                cuts.setdefault(root.test.column, set()).add(label)
            second.update({test.column for at in root.children if (test := tree.nodes[at].test)})
        rows = [
            [
                words.safe(schema.features[column].name),
                "; ".join(sorted(cuts.get(column, ()))),
                f"{first[column]} of {len(fits)}",
                f"{second[column]} of {len(fits)}",
            ]
            for column in sorted(first + second, key=lambda one: (-first[one], -second[one]))
        ]
        section = Section(
            title="How stable the top of the tree is",
            text="Each fold fitted its own tree to different rows. Where they disagree, other "
            "trees fit about as well, and the order of the questions should not be read as a "
            "ranking of the columns.",
            table=[["column", "first cuts", "asked first", "asked second"], *rows],
            text_columns=2,
        )
        return [section] if rows else []

    def importances(self, features: int) -> Floats:
        """Each feature's fraction of the between-branch sum of squares of the predictions."""

        def centre(node: Node) -> Floats:
            return np.concatenate([one.probabilities or [one.value] for one in node.estimates])

        squares = np.zeros(features)
        for node in self.nodes:
            for child in (self.nodes[index] for index in node.children):
                assert node.test is not None
                distance = np.square(centre(child) - centre(node)).sum()
                squares[node.test.column] += child.weight * distance
        return squares / (squares.sum() or 1)
