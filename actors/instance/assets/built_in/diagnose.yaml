description: Test several explanations of a bug at once, and name its root cause
argument: what goes wrong
steps:
  - name: reproduce
    prompt: |
      Reproduce the fault below with the smallest command that you can, and give that command and its output. Then
      number the three likeliest causes, which must differ in kind. Mend nothing.

      $ARGUMENTS
  - name: first
    after: [reproduce]
    agent: any
    prompt: Try to disprove cause 1 above by an experiment. Say what you ran, what you saw, and whether it stands.
  - name: second
    after: [reproduce]
    agent: any
    prompt: Try to disprove cause 2 above by an experiment. Say what you ran, what you saw, and whether it stands.
  - name: third
    after: [reproduce]
    agent: any
    prompt: Try to disprove cause 3 above by an experiment. Say what you ran, what you saw, and whether it stands.
  - name: cause
    after: [reproduce, first, second, third]
    prompt: |
      Name the root cause with its evidence, the smallest fix as a diff, and a test that fails without it. If no cause
      stood, say so, and say what to try next.
