from keras_calgan_cli.main import main

raise SystemExit(main())
