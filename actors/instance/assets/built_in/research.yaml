description: Look into a question from three sides, and answer with the sources
argument: what the question is
steps:
  - name: inside
    prompt: |
      What do this project's code, docs and history say about the question below? Give the file and line of each
      finding.

      $ARGUMENTS
  - name: outside
    agent: any
    prompt: |
      What do primary sources outside this project say about the question below? Give the address of each. If you
      cannot reach any, say so, and mark what you only remember.

      $ARGUMENTS
  - name: against
    agent: any
    prompt: |
      Take the obvious answer to the question below, and look for the evidence against it: risks, costs and better
      alternatives.

      $ARGUMENTS
  - name: answer
    after: [inside, outside, against]
    prompt: |
      Answer the question below from the findings above. Begin with the answer, then give its evidence with the
      sources, then where the findings disagree and what is still unknown.

      $ARGUMENTS
