from hawkeskit.cli import main

raise SystemExit(main())
