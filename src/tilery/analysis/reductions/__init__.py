"""How a structured op's body updates its results, and so whether they can be computed in parts.

- `accumulations`: sums, products and extremes, whose terms may come in any order.
- `selections`: argmax and its kin, where the order may decide ties.
- `partial_results`: which of the two each result is, and what its parts start from.
- `rescalings`: the sums of a softmax, whose parts are rescaled when they meet.
- `score_bounds`: how large the scores of a softmax can be, which tells where a mask hides them.
"""
