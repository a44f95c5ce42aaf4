"""A fill-reducing elimination order: approximate minimum degree (Amestoy, Davis and Duff), without supervariables."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import IndexArray, SignedIndexArray
from bellwright.core.jit.decorators import inlined, kernel

# A node with more than this many times sqrt(node count) neighbours goes last: updating it would take quadratic time.
_DENSE_DEGREE_FACTOR = 10
_NONE = -1


class _DegreeLists(NamedTuple):
    """A doubly linked list of the nodes of each degree."""

    head: SignedIndexArray
    following: SignedIndexArray
    preceding: SignedIndexArray
    degree: SignedIndexArray


@inlined
def _insert_node(lists: _DegreeLists, node: int, degree: int) -> None:
    first = lists.head[degree]
    lists.degree[node] = degree
    lists.following[node] = first
    lists.preceding[node] = _NONE
    lists.head[degree] = node
    if first != _NONE:
        lists.preceding[first] = node


@inlined
def _remove_node(lists: _DegreeLists, node: int) -> None:
    following = lists.following[node]
    preceding = lists.preceding[node]
    if following != _NONE:
        lists.preceding[following] = preceding
    if preceding != _NONE:
        lists.following[preceding] = following
    else:
        lists.head[lists.degree[node]] = following


@kernel
def _build_adjacency(row_start: IndexArray, column: IndexArray) -> tuple[np.ndarray, np.ndarray, IndexArray]:
    """Return the undirected graph without duplicate edges: node i has neighbours `adjacent[start[i]:end[i]]`."""
    node_count = len(row_start) - 1
    start = np.zeros(node_count + 1, np.int64)
    for neighbour in column:
        start[neighbour + 1] += 1
    for node in range(node_count):
        start[node + 1] += start[node] + row_start[node + 1] - row_start[node]
    end = start[:-1].copy()
    adjacent = np.empty(start[-1], np.uint32)
    for node in range(node_count):
        for neighbour in column[row_start[node] : row_start[node + 1]]:
            adjacent[end[node]] = neighbour
            end[node] += 1
            adjacent[end[neighbour]] = node
            end[neighbour] += 1
    last_seen = np.full(node_count, _NONE, np.int32)
    for node in range(node_count):
        last_seen[node] = node
        neighbours = adjacent[start[node] : end[node]]
        end[node] = start[node]
        for neighbour in neighbours:
            if last_seen[neighbour] != node:
                last_seen[neighbour] = node
                adjacent[end[node]] = neighbour
                end[node] += 1
    return start, end, adjacent


@kernel
def compute_elimination_order(
    row_start: IndexArray, column: IndexArray, max_entries: int, max_operations: float
) -> tuple[IndexArray, int, float]:
    """Order the nodes of a CSR graph for Gaussian elimination.

    Returns the order, and upper bounds on the entries of one triangular factor and on the multiplications.
    The order is empty if either would exceed its maximum.
    """
    node_count = len(row_start) - 1
    start, end, adjacent = _build_adjacency(row_start, column)
    order = np.empty(node_count, np.uint32)
    # An eliminated node becomes an element: the clique of its neighbours, `members[member_start:][:member_count]`.
    # An element that is merged into a later one has member_count 0.
    is_eliminated = np.zeros(node_count, np.bool_)
    members = np.empty(len(adjacent) + node_count, np.uint32)
    member_start = np.zeros(node_count, np.int64)
    member_count = np.zeros(node_count, np.int64)
    outside_count = np.zeros(node_count, np.int64)
    last_seen = np.full(node_count, _NONE, np.int32)
    links = np.full((4, node_count), _NONE, np.int32)
    lists = _DegreeLists(links[0], links[1], links[2], links[3])
    dense_count = 0
    for node in range(node_count):
        if end[node] - start[node] > _DENSE_DEGREE_FACTOR * np.sqrt(node_count):
            dense_count += 1
            order[node_count - dense_count] = node
            is_eliminated[node] = True
        else:
            _insert_node(lists, node, end[node] - start[node])
    entry_count = dense_count * dense_count // 2
    operation_count = dense_count**3 / 3
    stored_count = 0
    min_degree = 0
    for step in range(node_count - dense_count):
        while lists.head[min_degree] == _NONE:
            min_degree += 1
        pivot = lists.head[min_degree]
        _remove_node(lists, pivot)
        order[step] = pivot
        last_seen[pivot] = step
        if stored_count + node_count > len(members):
            members = np.concatenate((members, members))
        first = stored_count
        for neighbour in adjacent[start[pivot] : end[pivot]]:
            if is_eliminated[neighbour]:
                for node in members[member_start[neighbour] : member_start[neighbour] + member_count[neighbour]]:
                    if last_seen[node] != step:
                        last_seen[node] = step
                        members[stored_count] = node
                        stored_count += 1
                member_count[neighbour] = 0
            elif last_seen[neighbour] != step:
                last_seen[neighbour] = step
                members[stored_count] = neighbour
                stored_count += 1
        clique = members[first:stored_count]
        entry_count += len(clique) + dense_count
        operation_count += float(len(clique) + dense_count) ** 2
        if entry_count > max_entries or operation_count > max_operations:
            return order[:0], entry_count, operation_count
        for node in clique:
            for element in adjacent[start[node] : end[node]]:
                if member_count[element]:
                    if last_seen[element] != step:
                        last_seen[element] = step
                        outside_count[element] = member_count[element]
                    outside_count[element] -= 1
        for node in clique:
            degree = len(clique) - 1
            neighbours = adjacent[start[node] : end[node]]
            end[node] = start[node]
            for neighbour in neighbours:
                if member_count[neighbour] and not outside_count[neighbour]:
                    member_count[neighbour] = 0
                if member_count[neighbour] or not (is_eliminated[neighbour] or last_seen[neighbour] == step):
                    degree += outside_count[neighbour] if member_count[neighbour] else 1
                    adjacent[end[node]] = neighbour
                    end[node] += 1
            # The list has lost the pivot or one of its elements, so there is space.
            adjacent[end[node]] = pivot
            end[node] += 1
            degree = min(degree, lists.degree[node] + len(clique) - 1, node_count - step - 1)
            _remove_node(lists, node)
            _insert_node(lists, node, degree)
            min_degree = min(min_degree, degree)
        is_eliminated[pivot] = True
        member_start[pivot] = first
        member_count[pivot] = len(clique)
    is_affordable = entry_count <= max_entries and operation_count <= max_operations
    return order if is_affordable else order[:0], entry_count, operation_count
