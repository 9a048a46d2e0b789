description: Turn an idea into a spec that `fleetlog plan --generate` can read
argument: what the idea is
steps:
  - name: draft
    prompt: |
      Write a spec for the idea below, after reading the code that it touches. Say what is in scope and what is not,
      and name each assumption that you had to make.

      $ARGUMENTS
  - name: challenge
    after: [draft]
    agent: any
    prompt: |
      Find what is vague, missing, untestable or needless in the draft above. Check what it says about the code.
  - name: final
    after: [draft, challenge]
    prompt: |
      Answer with the finished spec and nothing else, mended where the challenge was right. Write Markdown: under each
      heading, one list item for each piece of work, with the files that it changes in backticks and its acceptance
      criteria nested below it. Write "(after: WORDS OF ANOTHER ITEM)" in an item that needs another. Everything that
      is not work is prose, or stands under the heading "Out of scope".
