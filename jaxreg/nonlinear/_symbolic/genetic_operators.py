"""Crossover and mutation, vectorized over a whole population.

The order of the calls to ``rng`` determines the result for a seed, so it must not change.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxreg.nonlinear._symbolic.programs import (
    COLUMN,
    CONSTANT,
    FIRST_OPERATOR,
    PADDING,
    Programs,
    build_arity_table,
)

CONSTANT_LEAF_PROBABILITY = 0.2
INTEGER_CONSTANT_PROBABILITY = 0.5
ROOT_INSERTION_PROBABILITY = 0.25
NESTED_INSERTION_PROBABILITY = 0.4
FACTOR_INSERTION_PROBABILITY = 0.8
# Cumulative fractions of the offspring from crossover, subtree mutation, insertion and hoisting.
# The remainder are point mutations.
OFFSPRING_BOUNDARIES = np.array([0.3, 0.4, 0.75, 0.85])
# A constant factor in the first operand of these operators cannot be moved outside them.
NON_HOMOGENEOUS_OPERATORS = ("+", "-", "exp", "sin", "cos", "tanh")


@dataclass(frozen=True, eq=False)
class GeneticOperators:
    """Creates and varies formulas. A ``nodes`` argument has one node index for each formula."""

    operators: tuple[str, ...]
    column_count: int
    max_size: int  # in nodes
    rng: np.random.Generator

    @cached_property
    def arities(self) -> np.ndarray:
        """The number of operands of each opcode."""
        return build_arity_table(self.operators)

    def _get_opcode(self, operator: str) -> int:
        return FIRST_OPERATOR + self.operators.index(operator)

    def _allocate_programs(self, count: int) -> Programs:
        shape = (count, self.max_size)
        return Programs(np.zeros(shape, np.int8), np.zeros(shape))

    def _sample_leaves(self, shape: tuple[int, ...]) -> Programs:
        is_constant = self.rng.random(shape) < CONSTANT_LEAF_PROBABILITY
        constants = self.rng.normal(0, 2, shape)
        is_integer = self.rng.random(shape) < INTEGER_CONSTANT_PROBABILITY
        constants = np.where(is_integer, np.ceil(np.abs(constants)), constants)
        column_indices = self.rng.integers(self.column_count, size=shape)
        opcodes = np.where(is_constant, CONSTANT, COLUMN).astype(np.int8)
        return Programs(opcodes, np.where(is_constant, constants, column_indices))

    def _sample_operators(self, count: int) -> np.ndarray:
        """Return random opcodes. A binary operator is three times as likely as a unary one."""
        odds = 3.0 ** self.arities[FIRST_OPERATOR:]
        return FIRST_OPERATOR + self.rng.choice(len(odds), count, p=odds / odds.sum())

    def _sample_subtrees(self, count: int) -> Programs:
        """Return random formulas of one operator."""
        leaves = self._sample_leaves((count, 2))
        subtrees = self._allocate_programs(count)
        subtrees.opcodes[:, 0] = self._sample_operators(count)
        subtrees.opcodes[:, 1:3] = leaves.opcodes
        subtrees.values[:, 1:3] = leaves.values
        root_opcodes = subtrees.opcodes[:, 0]
        is_unary = self.arities[root_opcodes] == 1
        subtrees.opcodes[is_unary, 2] = PADDING
        subtrees.values[is_unary, 2] = 0
        return subtrees

    def _sample_nodes(self, programs: Programs) -> np.ndarray:
        return self.rng.integers(programs.sizes)

    def _find_subtree_ends(self, programs: Programs, nodes: np.ndarray) -> np.ndarray:
        """Return the index after the subtree that starts at each of ``nodes``."""
        is_from_node = np.arange(self.max_size) >= nodes[:, None]
        operand_changes = (self.arities[programs.opcodes] - 1) * is_from_node
        pending_operands = operand_changes.cumsum(axis=1, dtype=np.int16)
        return np.argmax(pending_operands < 0, axis=1) + 1

    def _replace_subtrees(
        self,
        hosts: Programs,
        host_nodes: np.ndarray,
        donors: Programs,
        donor_nodes: np.ndarray | None = None,
    ) -> Programs:
        """Replace a subtree of each host by one of its donor, by default the whole donor.

        A host is returned unchanged if the result would exceed ``max_size``.
        """
        count = hosts.program_count
        if donor_nodes is None:
            donor_nodes = np.zeros(count, int)
        host_ends = self._find_subtree_ends(hosts, host_nodes)
        donor_sizes = self._find_subtree_ends(donors, donor_nodes) - donor_nodes
        is_allowed = hosts.sizes - (host_ends - host_nodes) + donor_sizes <= self.max_size
        start = np.where(is_allowed, host_nodes, 0)[:, None]
        end = np.where(is_allowed, host_ends, 0)[:, None]
        inserted_size = np.where(is_allowed, donor_sizes, 0)[:, None]

        # Each new row is gathered from the concatenation [host, one padding node, donor].
        padding_index = self.max_size
        indices = np.arange(self.max_size)
        suffix_indices = np.minimum(indices - start - inserted_size + end, padding_index)
        donor_indices = padding_index + 1 + donor_nodes[:, None] + indices - start
        sources = np.where(indices < start + inserted_size, donor_indices, suffix_indices)
        row_offsets = (2 * self.max_size + 1) * np.arange(count)[:, None]
        sources = np.where(indices < start, indices, sources) + row_offsets
        padding = np.zeros((count, 1), np.int8)
        return Programs(
            np.hstack([hosts.opcodes, padding, donors.opcodes]).ravel()[sources],
            np.hstack([hosts.values, padding, donors.values]).ravel()[sources],
        )

    def _apply_insertion(self, parents: Programs) -> Programs:
        """Make a subtree an operand of a new operator. The other is a leaf or a small subtree."""
        count = parents.program_count
        nodes = self._sample_nodes(parents)
        shallow = self._sample_subtrees(count)
        nodes[self.rng.random(count) < ROOT_INSERTION_PROBABILITY] = 0
        root_opcodes = shallow.opcodes[:, 0]
        root_arities = self.arities[root_opcodes]
        is_second_operand = self.rng.integers(root_arities) == 1
        leaf_nodes = self._sample_nodes(shallow).clip(1)
        nested = self._replace_subtrees(shallow, leaf_nodes, self._sample_subtrees(count))
        is_nested = (self.rng.random(count) < NESTED_INSERTION_PROBABILITY) & (root_arities == 2)
        wrappers = Programs(
            np.where(is_nested[:, None], nested.opcodes, shallow.opcodes),
            np.where(is_nested[:, None], nested.values, shallow.values),
        )
        second_operands = self._find_subtree_ends(wrappers, np.ones(count, int))
        operand_nodes = np.where(is_second_operand, second_operands, 1)
        wrapped = self._replace_subtrees(wrappers, operand_nodes, parents, nodes)
        return self._replace_subtrees(parents, nodes, wrapped)

    def _apply_hoist_mutation(self, parents: Programs) -> Programs:
        """Replace a subtree by one of its own subtrees."""
        nodes = self._sample_nodes(parents)
        inner_nodes = self.rng.integers(nodes, self._find_subtree_ends(parents, nodes))
        return self._replace_subtrees(parents, nodes, parents, inner_nodes)

    def _apply_point_mutation(self, parents: Programs) -> Programs:
        """Replace one node by another of the same arity."""
        count = parents.program_count
        selected = (np.arange(count), self._sample_nodes(parents))
        old_opcodes = parents.opcodes[selected]
        new_operators = self._sample_operators(count)
        new_leaves = self._sample_leaves((count,))
        has_same_arity = self.arities[new_operators] == self.arities[old_opcodes]
        new_operators = np.where(has_same_arity, new_operators, old_opcodes)
        is_leaf = old_opcodes < FIRST_OPERATOR
        offspring = Programs(parents.opcodes.copy(), parents.values.copy())
        offspring.opcodes[selected] = np.where(is_leaf, new_leaves.opcodes, new_operators)
        offspring.values[selected] = np.where(is_leaf, new_leaves.values, 0)
        return offspring

    def _apply_crossover(self, parents: Programs, donors: Programs) -> Programs:
        """Replace a random subtree of each parent by a random subtree of its donor."""
        parent_nodes = self._sample_nodes(parents)
        donor_nodes = self._sample_nodes(donors)
        return self._replace_subtrees(parents, parent_nodes, donors, donor_nodes)

    def add_scaled_terms(self, bases: Programs, factors: np.ndarray, terms: Programs) -> Programs:
        """Return the formulas ``base + factor * term``."""
        count = bases.program_count
        sums = self._allocate_programs(count)
        base_node, factor_node, term_node = 1, 3, 4  # the two columns are placeholders
        plus, times = self._get_opcode("+"), self._get_opcode("*")
        sums.opcodes[:, :5] = [plus, COLUMN, times, CONSTANT, COLUMN]
        sums.values[:, factor_node] = factors
        sums = self._replace_subtrees(sums, np.full(count, term_node), terms)
        return self._replace_subtrees(sums, np.full(count, base_node), bases)

    def insert_constants(self, parents: Programs) -> Programs:
        """Multiply a subtree by 1.01, or add 0.01 to it, which creates a new constant to tune."""
        count = parents.program_count
        is_non_homogeneous = np.array(
            [False] * FIRST_OPERATOR
            + [name in NON_HOMOGENEOUS_OPERATORS for name in self.operators]
        )
        prefers_factor = np.roll(is_non_homogeneous[parents.opcodes], 1, axis=1)
        odds = np.where(prefers_factor, 6, 1) * (parents.opcodes > CONSTANT)
        # The maximum of odds / Exp(1) is a draw with probability proportional to the odds.
        nodes = np.argmax(odds / self.rng.exponential(size=odds.shape), axis=1)
        allows_factor = self.rng.random(count) < FACTOR_INSERTION_PROBABILITY
        is_factor = prefers_factor[np.arange(count), nodes] & allows_factor
        wrappers = self._allocate_programs(count)
        wrappers.opcodes[:, 0] = np.where(is_factor, self._get_opcode("*"), self._get_opcode("+"))
        wrappers.opcodes[:, 1:3] = CONSTANT  # the second is a placeholder for the subtree
        wrappers.values[:, 1] = np.where(is_factor, 1.01, 0.01)
        wrapped = self._replace_subtrees(wrappers, np.full(count, 2), parents, nodes)
        return self._replace_subtrees(parents, nodes, wrapped)

    def initialize_population(self, count: int) -> Programs:
        """Return ``count`` small random formulas, and one formula for each column alone."""
        hosts = self._apply_insertion(self._sample_subtrees(count))
        donors = self._apply_insertion(self._sample_subtrees(count))
        single_columns = self._allocate_programs(self.column_count)
        single_columns.opcodes[:, 0] = COLUMN
        single_columns.values[:, 0] = np.arange(self.column_count)
        return self._apply_crossover(hosts, donors).concatenate(single_columns)

    def generate_offspring(self, parents: Programs) -> Programs:
        """Return one offspring for each parent."""
        count = parents.program_count
        index_groups = np.split(np.arange(count), (count * OFFSPRING_BOUNDARIES).astype(int))
        for_crossover, for_subtree, for_insertion, for_hoist, for_point = map(
            parents.take, index_groups
        )
        donors = parents.take(self.rng.integers(count, size=for_crossover.program_count))
        random_subtrees = self._sample_subtrees(for_subtree.program_count)
        subtree_mutants = self._apply_crossover(for_subtree, random_subtrees)
        return self._apply_crossover(for_crossover, donors).concatenate(
            subtree_mutants,
            self._apply_insertion(for_insertion),
            self._apply_hoist_mutation(for_hoist),
            self._apply_point_mutation(for_point),
        )
