#ifndef RV_CLI_VERSION_H
#define RV_CLI_VERSION_H

/* The release, on a line of its own, and then what this build has. It opens no device. */
void cli_print_version(void);

#endif
